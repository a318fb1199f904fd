// The runtime carries out what the compiler has planned, on the simulator. Its parts:
//
//     executable.h   a plan, with its kernels scheduled and its meshes placed
//     demand.h       which arrays a run needs the values of
//     session.h      the chips. All launches go through it, in a plan or one by one
//     plan_run.h     walks a plan, with its loops and branches
//     hbm.h          the arrays meanwhile; hbm_plan.h has what they would take on the chip
//     step_clock.h   when each launch runs; pipeline_times.h the same for several meshes
//     launch.h       what is kept of a launch, which can be timed again
//     rendezvous.h   where devices that XLA runs on separate threads meet for a launch
//
// For example:
//
//     const Executable executable(compiler::compile(text, "kernel.mlir", {}));
//     const Result result = Session().run(executable, inputs, Mode::kValues);
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/executable.h"
#include "runtime/launch.h"
#include "traces/pipeline.h"

namespace tpusim::runtime {

enum class Mode : uint8_t {
  kTimingOnly,
  kValues,
  kValuesAndOrigins,  ///< Also finds the store that gave each element.
};

struct Result {
  /// In the order of the program. In a whole program, one stands for all that are alike.
  std::vector<Launch> launches;
  /// For each launch that the run made, its position among those.
  std::vector<size_t> order;
  /// Empty in `kTimingOnly`.
  std::vector<Output> outputs;
  /// From the start of the first step to the end of the last.
  int64_t cycles = 0;
  /// Only an MPMD program has one.
  std::optional<traces::PipelineReport> pipeline;
  /// Only a whole program on one mesh has one.
  std::optional<traces::Profile> profile;
  /// By launch, with the cycles of their overheads. Empty until `priceOverheads`.
  std::vector<traces::Report> priced_reports;

  /// Those of the launches. Their overheads lack their cycles.
  std::vector<traces::Report> reports() const;
};

struct LaunchHints {
  /// How many launches the caller is making at once.
  int side_by_side = 1;
  /// The kernel is the compiler's own, so it is neither checked nor inspected.
  bool is_generated = false;
};

/// Some simulated chips, with the semaphores and copies that outlive a launch there. Threads may
/// share one.
class Session {
 public:
  explicit Session(sim::LaunchOptions options = {});

  /// Runs a whole program, which must leave nothing under way. In `kTimingOnly`, an input that does
  /// not steer may have no bytes.
  Result run(const Executable& executable, const std::vector<Array>& inputs, Mode mode);

  /// Launches a kernel on arrays that the caller holds.
  Launch launch(std::shared_ptr<const Kernel> kernel, std::span<const Part> parts,
                const isa::Topology& topology, LaunchHints hints = {});
  /// Whether devices may launch the kernel one by one, and on several threads at once.
  bool allowsSeparateLaunches(const Kernel& kernel);
  /// Whether no launch has left a semaphore raised or a copy under way.
  bool isIdle();
  /// Faults if a semaphore is still raised, or is about to be.
  void requireIdle();

  /// For the launches from now on.
  void inspectWith(InspectorFactory inspect);
  /// While this is set, from any thread, the session's launches soon fail.
  void setInterrupted(bool is_interrupted) { *is_interrupted_ = is_interrupted; }
  const sim::LaunchOptions& options() const { return options_; }

 private:
  /// Launches keep the options, and may outlive the session.
  std::shared_ptr<std::atomic<bool>> is_interrupted_ = std::make_shared<std::atomic<bool>>(false);
  sim::LaunchOptions options_;
  /// Held for as long as a run uses `lasting_`.
  std::mutex mutex_;
  sim::LastingState lasting_;
  InspectorFactory inspect_;
};

}  // namespace tpusim::runtime
