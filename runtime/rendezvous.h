// Gathers the devices of a sharded function for a launch. XLA runs each device on its own thread,
// and each thread calls back with its own part of the launch. The nth call of one device at a call
// site *meets* the nth call of every other device there.
//
// Devices can take different paths only in a loop or a branch inside a `shard_map`. We call the
// outermost such statement a *scope*. Inside a scope, a device also checks in before each
// collective and when it leaves, and waits there for the others. Every device is therefore either
// running or waiting here. If all are waiting and no meeting is complete, that is a deadlock, and
// no timeout is needed to detect it:
//
//     device 0:  branch taken     launch ......  waits for device 1
//     device 1:  branch skipped   leave scope .  waits for device 0
//
// A fault is not raised at once, because XLA aborts the process if one device misses a collective
// that the others have reached. Instead, later meetings run nothing, and the fault is raised when
// all the devices are waiting.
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
  /// For a site in control flow whose end is not announced, so that it is unknown which devices
  /// will reach it.
  static constexpr int kUnknownScope = -1;

  int number;
  int scope;
};

/// The meetings of one call of one function. Devices are identified by their logical ids.
class Rendezvous {
 public:
  /// `chips` has each device's chip, and `topology` is as for `topologyFor`.
  Rendezvous(Session& session, std::vector<int> chips, std::string topology);

  /// Returns when the device's results are in its arrays. If the function has to stop, this and
  /// `checkIn` throw an error without details, and `rethrowFault` gives the cause.
  void launch(CallSite site, int device, const std::shared_ptr<const Kernel>& kernel,
              sim::LaunchArrays arrays);
  /// Returns when all the devices of `group`, which includes `device`, have checked in.
  void checkIn(CallSite site, int device, const std::vector<int>& group);

  /// The caller has stopped waiting for the function.
  void abandon();
  /// Some device has failed outside any kernel, and will come to no further meeting.
  void stopNow(const std::string& reason);

  /// Call these two once every device has returned.
  void rethrowFault();
  /// The launches in program order, each with the number of its call site.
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
    /// Both are keyed by device.
    std::map<int, Part> arrivals;
    std::map<int, Launch> launches;
    int running = 0;
    bool is_over = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  Meeting& meetingFor(CallSite site, int device, const std::vector<int>& group,
                      const std::shared_ptr<const Kernel>& kernel);
  /// Runs a meeting's launch, without holding the lock. A failure is recorded as the fault of
  /// `device`.
  void run(Meeting& meeting, int device, const std::vector<Part>& parts, Lock& lock);
  void awaitEnd(Meeting& meeting, int device, Lock& lock);
  /// Whether every device is waiting in an unfinished meeting of this scope, or of any scope if
  /// none is given.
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
  /// The meetings of one group at one site, and how many of them each device has reached.
  struct History {
    std::vector<Meeting*> meetings;
    std::map<int, size_t> visits;
  };
  std::map<std::pair<int, std::vector<int>>, History> histories_;
  /// The meetings in which each device is waiting. There can be several, because XLA may run two
  /// independent `shard_map`s at once.
  std::vector<std::vector<const Meeting*>> waits_;
  /// The fault of each device. The lowest device's is reported, so the message does not depend on
  /// which thread was faster.
  std::map<int, std::exception_ptr> faults_;
  bool is_abandoned_ = false;
  /// Set once devices may leave with an error.
  std::optional<std::string> stop_reason_;
};

}  // namespace tpusim::runtime
