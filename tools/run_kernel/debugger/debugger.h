// `run-kernel --debug`, for one launch. It stops a core between two instructions, and takes
// commands until one of them lets the run go on. docs/how-to/debugging.md is its manual.
#pragma once

#include <set>

#include "runtime/kernel.h"
#include "sim/inspect/inspector.h"
#include "tools/run_kernel/debugger/prompt.h"

namespace tpusim::cli {

class Debugger : public sim::Inspector {
 public:
  Debugger(const runtime::Kernel& kernel, sim::Inspection inspection, Prompt& prompt);

  void blockStarted(sim::CoreView core, int64_t cycle, const sim::BlockTiming& timing) override;
  void before(sim::CoreView core) override;
  void blockEnded(sim::CoreView core) override;
  void copyStarted(const sim::Transfer& transfer) override { copies_.push_back(transfer); }
  void copyLanded(const sim::Transfer& transfer) override;
  void faulted(sim::CoreView core, const Error& error) override;

 private:
  /// What the debugger remembers about one core.
  struct CoreTrack {
    sim::CoreView view;
    /// The block that it is in or last ran, and the cycle in which each of its instructions issues.
    uint32_t block = 0;
    std::vector<int64_t> cycles;
    int64_t cycle = 0;
    /// The breakpoints on lines that this run of the block has hit.
    std::set<int> lines_hit;
    /// The last grid step whose body it has entered.
    std::optional<Index> step;
    /// For each block, the value of `blocks_run` when the core last started it.
    std::map<uint32_t, int64_t> started;
    int64_t blocks_run = 0;
  };

  CoreTrack& trackOf(sim::CoreView core) { return tracks_.at(core.position().number); }
  /// The number of the first breakpoint that the core's current instruction hits.
  std::optional<int> breakpointHit(CoreTrack& track);
  bool hasStepped(sim::CoreView core) const;
  /// Prints where the core is, and takes commands.
  void stop(sim::CoreView core, const std::string& reason);
  /// Carries out one command. Returns whether the run should continue.
  bool obey(const std::string& command, const std::string& argument);

  void addBreakpoint(const std::string& argument);
  void deleteBreakpoint(const std::string& argument);
  void select(const std::string& argument);
  std::string whereText() const;
  std::string listingText() const;
  std::string infoText(const std::string& topic) const;
  std::string valueText(const std::string& argument);

  Prompt& prompt_;
  /// By the number of the core.
  std::map<int, CoreTrack> tracks_;
  /// The core that commands are about, and the line on which it stopped.
  int selected_ = 0;
  isa::Site stopped_at_;
  bool has_faulted_ = false;
  std::vector<sim::Transfer> copies_;
};

}  // namespace tpusim::cli
