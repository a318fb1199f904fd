// The cores of one launch, from its start to its end.
#pragma once

#include "sim/core/courier.h"

namespace tpusim::sim {

class RunningLaunch {
 public:
  RunningLaunch(const Launch& launch, RunContext run);
  RunningLaunch(const RunningLaunch&) = delete;
  RunningLaunch& operator=(const RunningLaunch&) = delete;
  ~RunningLaunch() = default;

  /// Runs a core of the device at this position until it has to wait; the run has reached cycle
  /// `now`. Call it again whenever one of the core's semaphores rises, and in the cycle that it
  /// returns, if any. Once all the cores have finished, that is the cycle in which the last did.
  std::optional<int64_t> run(size_t device, int core, int64_t now);
  /// A flag that has a `count` has been raised.
  void noteRaise() { courier_.noteRaise(); }
  void noteLanding(const Transfer& copy) const {
    if (context_.inspector) context_.inspector->copyLanded(copy);
  }
  bool isOver(int64_t now) const {
    return running_ == 0 && now >= end_ && !courier_.awaitsRaises();
  }
  /// Call once it is over.
  void finish();
  /// Call if nothing else can happen, and it is not over.
  [[noreturn]] void reportDeadlock() const;

 private:
  /// Shows the error to the inspector first.
  [[noreturn]] void fault(Core& core, const Error& error) const;
  /// Carries out the core's requests, until it waits or finishes.
  std::optional<int64_t> runToWait(Core& core, int64_t now);
  /// Returns their handles.
  std::vector<int32_t> bindSemaphores(uint32_t number);

  LaunchContext context_;
  Cores cores_;
  Courier courier_{context_, cores_};
  size_t running_ = 0;
  int64_t end_ = 0;
};

}  // namespace tpusim::sim
