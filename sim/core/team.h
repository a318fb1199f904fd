// The cores of one launch, from its start to its end.
#pragma once

#include "sim/core/core.h"
#include "sim/run.h"

namespace tpusim::sim {

class Team {
 public:
  Team(const Launch& launch, Surroundings surroundings);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() = default;

  /// As `Core::run`, for a core of the device at this position. Once all have finished, it returns
  /// the cycle in which the last did.
  std::optional<int64_t> run(size_t device, int core, int64_t now);
  /// A flag that has a `count` has been raised.
  void raised() { --commons_.raises_due; }
  bool isOver(int64_t now) const {
    return running_ == 0 && now >= end_ && commons_.raises_due == 0;
  }
  /// Call once it is over.
  void finish();
  /// Call if nothing else can happen, and it is not over.
  [[noreturn]] void reportDeadlock();

 private:
  void chooseInstructions();
  void bindSemaphores(uint32_t number, const std::vector<LaunchArrays>& arrays);
  std::string raisersOf(uint32_t semaphore) const;

  Commons commons_;
  size_t running_ = 0;
  int64_t end_ = 0;
};

}  // namespace tpusim::sim
