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
  /// The launches, in program order. In a whole program, identical launches are kept only once.
  std::vector<Launch> launches;
  /// For each launch that the run made, its index in `launches`.
  std::vector<size_t> order;
  /// Empty in `kTimingOnly`.
  std::vector<Output> outputs;
  /// From the start of the first step to the end of the last.
  int64_t cycles = 0;
  /// Set only for an MPMD program.
  std::optional<traces::PipelineReport> pipeline;
  /// Set only for a whole program on one mesh.
  std::optional<traces::Profile> profile;
  /// The report of each launch, with the cycles of its overheads. Empty until `priceOverheads` has
  /// been called.
  std::vector<traces::Report> priced_reports;

  /// The reports of the launches, without the cycles of their overheads.
  std::vector<traces::Report> reports() const;
};

struct LaunchHints {
  /// How many launches the caller is making at once.
  int side_by_side = 1;
  /// Whether the compiler generated the kernel. Such a kernel is not checked for races, and is not
  /// inspected.
  bool is_generated = false;
};

/// Some simulated chips, with the semaphores and copies that outlive a launch there. Threads may
/// share one.
class Session {
 public:
  explicit Session(sim::LaunchOptions options = {});

  /// Runs a whole plan, which must leave no copy in flight and no semaphore raised. In
  /// `kTimingOnly`, only the control inputs need their bytes.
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

  /// Attaches an inspector to each later launch.
  void inspectWith(InspectorFactory inspect);
  /// While this is set, the session's launches stop with an error. Any thread may set it.
  void setInterrupted(bool is_interrupted) { *is_interrupted_ = is_interrupted; }
  const sim::LaunchOptions& options() const { return options_; }

 private:
  /// Launches keep the options, and may outlive the session.
  std::shared_ptr<std::atomic<bool>> is_interrupted_ = std::make_shared<std::atomic<bool>>(false);
  sim::LaunchOptions options_;
  /// Held for as long as a run uses `persistent_`.
  std::mutex mutex_;
  sim::PersistentState persistent_;
  InspectorFactory inspect_;
};

}  // namespace tpusim::runtime
