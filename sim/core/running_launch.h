// A launch in progress. It owns the cores, runs each until it has to wait, and passes their
// requests to the dispatcher.
#pragma once

#include "sim/core/dispatcher.h"

namespace tpusim::sim {

class RunningLaunch {
 public:
  RunningLaunch(const Launch& launch, RunContext run);
  RunningLaunch(const RunningLaunch&) = delete;
  RunningLaunch& operator=(const RunningLaunch&) = delete;
  ~RunningLaunch() = default;

  /// Runs one core until it has to wait. `device` is a position in the launch's devices, and `now`
  /// is the cycle that the run has reached. Call it again whenever one of the core's semaphores
  /// rises, and also in the cycle that it returns, if it returns one. Once all the cores have
  /// finished, it returns the cycle in which the last one did.
  std::optional<int64_t> run(size_t device, int core, int64_t now);
  /// Call when the fabric has raised a semaphore that belongs to this launch.
  void noteRaise() { dispatcher_.noteRaise(); }
  void noteLanding(const Transfer& copy) const {
    if (context_.inspector) context_.inspector->copyLanded(copy);
  }
  bool isOver(int64_t now) const {
    return running_ == 0 && now >= end_ && !dispatcher_.awaitsRaises();
  }
  /// Checks how the launch ended. Call it once `isOver`.
  void finish();
  /// Call when the launch is not over and no event is left that could wake a core.
  [[noreturn]] void reportDeadlock() const;

 private:
  /// Shows the error to the inspector, and then throws it.
  [[noreturn]] void fault(Core& core, const Error& error) const;
  void limitRaceChecker(const Core& core);
  /// Carries out the core's requests, until it waits or finishes.
  std::optional<int64_t> runToWait(Core& core, int64_t now);
  /// Connects a buffer of semaphores that outlive the launch to their counts, and returns their
  /// handles.
  std::vector<int32_t> bindSemaphores(uint32_t number);

  LaunchContext context_;
  Cores cores_;
  Dispatcher dispatcher_{context_, cores_};
  size_t running_ = 0;
  int64_t end_ = 0;
};

}  // namespace tpusim::sim
