// Where the devices of a function meet, when XLA runs each on a thread of its own and each calls
// back for its part of a launch. A device's nth call at a site meets the nth of every other device.
//
// Devices can part ways only in a loop or a branch of a `shard_map`. The outermost such statement
// is a *scope*. Inside one, a device also calls in before each collective and as it leaves, and
// waits there for the others. So every device of a scope is either running or waiting here, and
// once all wait and no meeting is complete, that is a deadlock. No clock is needed to tell:
//
//     device 0:  branch taken     launch ......  waits for device 1
//     device 1:  branch skipped   leave scope .  waits for device 0
//
// A fault is not raised at once, because XLA aborts the process if a device misses a collective
// that the others have reached. It ends every meeting from then on, and is raised when all devices
// wait.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <map>

#include "runtime/session.h"

namespace tpusim::runtime {

struct CallSite {
  /// For a site that is in no scope, which every device therefore reaches.
  static constexpr int kNoScope = 0;
  /// For a site in control flow whose ends nobody announces. It is unknown who will come.
  static constexpr int kUnknownScope = -1;

  int number;
  int scope;
};

/// For one call of one function. Devices are known by their logical ids.
class Rendezvous {
 public:
  /// `chips` has each device's chip, and `topology` is as for `topologyFor`.
  Rendezvous(Session& session, std::vector<int> chips, std::string topology);

  /// Returns once the device's results are in its arrays. Like `checkIn`, it throws an error with
  /// no detail if the function has to stop; `rethrowFault` gives the cause.
  void launch(CallSite site, int device, const std::shared_ptr<const Kernel>& kernel,
              sim::LaunchArrays arrays);
  /// Returns once all of `group`, which has the device, have come.
  void checkIn(CallSite site, int device, const std::vector<int>& group);

  /// The caller has stopped waiting for the function.
  void abandon();
  /// Some device has failed outside any kernel, and will come to no further meeting.
  void stopNow(const std::string& reason);

  /// Call these two once every device has returned.
  void rethrowFault();
  /// In the order of the program, each with the number of its site.
  std::vector<std::pair<int, Launch>> launches();

 private:
  struct Meeting {
    CallSite site;
    std::vector<int> expected;
    /// Null for a check-in.
    std::shared_ptr<const Kernel> kernel;
    /// Whether all devices launch together. Otherwise each runs its own part as it comes.
    bool is_joint = true;
    /// Whether a fault came before it, so that it runs nothing.
    bool is_void = false;
    /// Both by device.
    std::map<int, Part> arrivals;
    std::map<int, Launch> launches;
    int running = 0;
    bool is_over = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  Meeting& meetingFor(CallSite site, int device, const std::vector<int>& group,
                      const std::shared_ptr<const Kernel>& kernel);
  /// Releases the lock meanwhile. It is `device`'s fault if it fails.
  void run(Meeting& meeting, int device, const std::vector<Part>& parts, Lock& lock);
  void awaitEnd(Meeting& meeting, int device, Lock& lock);
  /// Whether every device waits in a meeting that is not over: of this scope, or else of any.
  bool allWait(std::optional<int> scope) const;
  Error deadlockIn(int scope) const;
  void stopIfAllWait();

  Session& session_;
  const std::vector<int> chips_;
  const std::string topology_;
  std::vector<int> all_devices_;

  std::mutex mutex_;
  std::condition_variable changed_;
  /// In the order in which they began.
  std::deque<Meeting> meetings_;
  /// By site and group: the meetings there, and how many of them each device has come to.
  struct History {
    std::vector<Meeting*> meetings;
    std::map<int, size_t> visits;
  };
  std::map<std::pair<int, std::vector<int>>, History> histories_;
  /// By device. XLA may run two independent `shard_map`s at once, so one can wait in several.
  std::vector<std::vector<const Meeting*>> waits_;
  /// By device, so that the one reported does not depend on which thread was faster.
  std::map<int, std::exception_ptr> faults_;
  bool is_abandoned_ = false;
  /// Set once devices may leave with an error.
  std::optional<std::string> stop_reason_;
};

}  // namespace tpusim::runtime
