// The state that the cores of a run share, and the state that the cores of one launch share.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "sim/checks/data_checker.h"
#include "sim/checks/races.h"
#include "sim/core/clock.h"
#include "sim/core/decoded.h"
#include "sim/core/hot_blocks.h"
#include "sim/inspect/inspector.h"
#include "sim/launch.h"
#include "sim/persistent_state.h"

namespace tpusim::sim {

/// What a launch gets from its run.
struct RunContext {
  const isa::Generation& chip;
  const isa::Topology& topology;
  const LaunchOptions& options;
  Listener& listener;
  TimingCache& timings;
  PersistentState& persistent;
  /// Gives the fabric a copy or a signal to time.
  std::function<void(Message)> send;
  int64_t start;
};

/// What the cores of a launch share. No core can reach another through it.
struct LaunchContext : RunContext {
  const isa::Program& program;
  bool with_values = false;
  Inspector* inspector = nullptr;
  std::optional<RaceChecker> races;
  std::optional<DataContext> data;
  std::optional<DecodedProgram> decoded;
  /// Both are set if the launch computes values, except that a launch which has to see every
  /// instruction has no hot blocks.
  std::optional<WorkQueue> work;
  std::optional<HotBlocks> hot_blocks;
  /// The warnings so far, at most one for each pair of code and location.
  std::vector<Warning> warnings;
  size_t work_since_poll = 0;

  void warn(Warning warning) {
    const auto isAlike = [&](const Warning& other) {
      return other.code == warning.code && other.location == warning.location;
    };
    if (std::ranges::none_of(warnings, isAlike)) warnings.push_back(std::move(warning));
  }
};

}  // namespace tpusim::sim
