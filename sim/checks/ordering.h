// Happens-before among the cores of a launch: what a core can be sure of, whatever the timing.
//
// Each core has a vector clock. A signal or a copy carries its sender's clock to a semaphore. A
// wait cannot tell which of those satisfied it, so it learns only what holds for every choice. Call
// what has been sent to a semaphore and not yet awaited its *slack*: that much may still be under
// way.
//
//     sent: copies A and B of 4 KiB    wait 4 KiB: slack 4 KiB, so neither is known to have landed
//                                      wait 4 KiB: slack 0, so both are
//
// Copies from one core to a core of another chip share a *channel*, and land in order. So do a
// vector subcore's copies in one direction. Had A and B shared one, the first wait would have been
// sure of A: B alone uses up the slack.
//
// The simulator meets a wait before it has seen every sender. If a later one turns out not to come
// after that wait, it adds to the slack that the wait had, and may take back a conclusion.
#pragma once

#include <boost/container/devector.hpp>
#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

namespace tpusim::sim {

/// For each core, the last of its epochs that is known to have passed. Epochs count from 1.
using VectorClock = boost::container::small_vector<uint32_t, 16>;
/// A clock as it was when something was sent. A copy and its two raises share one.
using SentClock = std::shared_ptr<const VectorClock>;

struct Moment {
  int core;
  uint32_t epoch;

  bool isKnownTo(const VectorClock& clock) const { return epoch <= clock[core]; }
};

struct TrackedCopy;

/// One of the two things that a copy reports: that its source has been read, or that it has landed.
struct Ending {
  std::shared_ptr<TrackedCopy> copy;
  bool is_landing = true;
};

using Endings = boost::container::small_vector<Ending, 4>;

/// An addition to a semaphore.
struct Raise {
  int sender;
  SentClock clock;
  int64_t amount;
  /// Whether it arrives all at once. A copy's bytes trickle in.
  bool is_whole = true;
  std::optional<int> channel;
  std::optional<Ending> ending;
};

class Ordering {
 public:
  explicit Ordering(int cores);

  const VectorClock& clockOf(int core) const { return clocks_[core]; }
  Moment now(int core) const { return {core, clocks_[core][core]}; }
  /// The clock for something that the core sends. Its own goes on to a new epoch.
  SentClock release(int core);

  /// Returns the endings of which `owner` can no longer be sure.
  Endings raise(int owner, const int64_t* semaphore, Raise raise);
  /// Returns the endings of which `owner` is now sure.
  Endings wait(int owner, const int64_t* semaphore, int64_t amount);

 private:
  struct Concluded {
    Raise raise;
    uint32_t epoch;  ///< Of the wait.
    int64_t margin;  ///< How much more slack that wait could have had.
  };
  struct Ledger {
    int64_t slack = 0;
    /// Those that the owner can still learn something from, in the order sent.
    boost::container::devector<Raise> open;
    int64_t open_amount = 0;
    /// Whether they are all the owner's own copies, on one channel or all trickling in on none.
    /// Then they become sure in their order, and a wait need not look at the rest.
    bool is_one_queue = true;
    std::deque<Concluded> concluded;
  };

  void learnClocks(int owner, const Ledger& ledger);
  /// For a raise of `owner`'s that a wait has made sure of, with so much slack to spare.
  void conclude(int owner, Ledger& ledger, Raise raise, int64_t margin, Endings& sure) const;
  Endings waitInOneQueue(int owner, Ledger& ledger) const;

  std::vector<VectorClock> clocks_;
  boost::unordered_flat_map<const int64_t*, Ledger> ledgers_;
};

}  // namespace tpusim::sim
