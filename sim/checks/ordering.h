// Happens-before among the cores of a launch: what a core can be sure of, whatever the timing.
//
// Each core has a vector clock. A signal or a copy carries its sender's clock to a semaphore. A
// wait cannot tell which of the increments satisfied it, so it learns only what is true for every
// possible choice. We call the amount that has been sent to a semaphore and not yet waited for its
// *slack*: that much may still be in flight.
//
//     sent: copies A and B of 4 KiB    wait 4 KiB: slack 4 KiB, so neither is known to have landed
//                                      wait 4 KiB: slack 0, so both are
//
// Copies from one core to a core of another chip share a *channel*, and land in order. So do a
// vector subcore's copies in one direction. Had A and B shared one, the first wait would have been
// sure of A: B alone uses up the slack.
//
// The simulator may reach a wait before it has simulated every sender. If a later sender turns out
// not to be ordered after that wait, it adds to the slack that the wait had, and so may undo
// something that the wait concluded.
#pragma once

#include <boost/container/devector.hpp>
#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "sim/checks/tracked_copy.h"

namespace tpusim::sim {

/// One of the two events that a copy reports through a semaphore: its source has been read, or its
/// data has landed.
struct Completion {
  std::shared_ptr<TrackedCopy> copy;
  bool is_landing = true;
};

using Completions = boost::container::small_vector<Completion, 4>;

/// An increment of a semaphore, by a signal or a copy.
struct Increment {
  /// What its sender knew.
  VectorClock clock;
  int64_t amount;
  /// Whether the whole amount arrives at once. A copy's bytes are counted gradually as they land.
  bool is_whole = true;
  std::optional<int> channel;
  std::optional<Completion> completion;

  int sender() const { return clock.now().core; }
};

class Ordering {
 public:
  explicit Ordering(int cores);
  Ordering(const Ordering&) = delete;
  Ordering& operator=(const Ordering&) = delete;
  ~Ordering() = default;

  const VectorClock& clockOf(int core) const { return clocks_[core]; }
  Timestamp now(int core) const { return clocks_[core].now(); }
  /// The memory of all the clocks that are in use, here or elsewhere.
  int64_t bytesOfClocks() const { return bytes_of_clocks_; }
  /// Returns the clock to attach to something that the core sends, and starts the core's next
  /// epoch.
  VectorClock release(int core);

  /// Records an increment of a semaphore of `owner`. Returns the completions that `owner` can no
  /// longer be sure of.
  Completions raise(int owner, const int64_t* semaphore, Increment increment);
  /// Records a wait by `owner`. Returns the completions that it is now sure of.
  Completions wait(int owner, const int64_t* semaphore, int64_t amount);

 private:
  /// An increment that a wait has proven to have arrived.
  struct Concluded {
    Increment increment;
    uint32_t epoch;  ///< The epoch of that wait.
    int64_t margin;  ///< How much more slack that wait could have had.
  };
  /// What is known about one semaphore.
  struct SemaphoreHistory {
    int64_t slack = 0;
    /// The increments that are not yet proven to have arrived, in the order in which they were
    /// sent.
    boost::container::devector<Increment> open;
    int64_t open_amount = 0;
    /// Whether all open increments are the owner's own copies, and either share one channel or have
    /// none and arrive gradually. They are then proven in order, so a wait needs to look only at
    /// the first few.
    bool is_one_queue = true;
    boost::container::devector<Concluded> concluded;
  };

  void learnClocks(int owner, const SemaphoreHistory& history);
  /// Records that a wait of `owner` has proven an increment, with `margin` of slack to spare.
  void conclude(int owner, SemaphoreHistory& history, Increment increment, int64_t margin,
                Completions& sure) const;
  Completions waitInOneQueue(int owner, SemaphoreHistory& history) const;

  int64_t bytes_of_clocks_ = 0;
  std::vector<VectorClock> clocks_;
  boost::unordered_flat_map<const int64_t*, SemaphoreHistory> histories_;
};

}  // namespace tpusim::sim
