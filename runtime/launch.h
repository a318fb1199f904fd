// One launch of a kernel, and its report. It keeps the inputs that decide its control flow and
// addresses, so it can be timed again: for the price of an overhead, or for a trace.
#pragma once

#include <span>

#include "runtime/kernel.h"
#include "sim/inspect/inspector.h"
#include "sim/persistent_state.h"
#include "sim/run.h"
#include "traces/report.h"

namespace tpusim::runtime {

/// One device's part of a launch: its chip and its arrays.
struct Part {
  sim::Device device;
  sim::LaunchArrays arrays;
};

/// Makes the inspector for a launch with values. It may return null.
using InspectorFactory = std::function<std::unique_ptr<sim::Inspector>(const Kernel&)>;

/// Extracts the user's own `named_scope`s from JAX's path to an operation. For
/// "jit(f)/layer0/pallas_call" that is "layer0".
std::string namedScopesIn(std::string_view path);

class Launch {
 public:
  /// `before` is the state that earlier launches left on the chips. The launch has no report until
  /// `run` is called.
  Launch(std::shared_ptr<const Kernel> kernel, std::span<const Part> parts, isa::Topology topology,
         sim::LaunchOptions options, sim::PersistentState before);
  /// Merges the separate launches of an independent kernel, on different chips of one topology,
  /// into one launch.
  static Launch joined(std::span<const Launch> launches);

  /// Simulates the launch with nothing else running, and returns the state that it leaves on the
  /// chips.
  sim::PersistentState run(std::span<const Part> parts, const InspectorFactory& inspect);
  /// Records the caller, for the report. `path` is as for `namedScopesIn`.
  void setCaller(std::string_view path, std::string call_site);

  std::vector<sim::Hit> takeHits() { return std::move(hits_); }
  const Kernel& kernel() const { return *kernel_; }
  const sim::Handles& handles() const { return handles_; }
  /// The report, without the cycles of its overheads.
  const traces::Report& report() const { return report_; }
  /// The cycles that the launch would save if this cause's instructions were free.
  int64_t cyclesOf(isa::Cause cause) const;
  /// The cycles that another kernel takes with the same control inputs. Empty if it faults.
  std::optional<int64_t> cyclesOf(isa::Program lowered) const;
  /// The advice on this launch. The first call compiles and times the changed kernels.
  const std::vector<traces::Advice>& advice() const;
  /// The report with the cycles of its overheads, and with its advice unless the kernel is too
  /// large to advise on quickly.
  traces::Report fullReport() const;
  /// Runs `kernel().program()` again, timing only.
  void replay(sim::Listener& listener) const;
  /// Runs it again on these arrays, to get the values of a launch that was only timed.
  void compute(std::span<const Part> parts) const;

 private:
  /// A device's part, reduced to its control inputs, which are all that a rerun needs.
  struct SavedPart {
    sim::Device device;
    std::vector<std::vector<std::byte>> inputs;
  };

  void keep(const Part& part);
  /// Times the kernel with the searched layouts and with Mosaic's, and keeps the faster. The search
  /// itself only estimates the cycles.
  traces::LayoutSearch takeFasterLayouts();
  /// Whether all devices are certain to take the same time, so that timing the first is enough.
  bool devicesAreAlike() const;
  /// The first `count` parts, for timing only.
  std::vector<Part> keptParts(size_t count) const;
  /// The fewest parts that give the time of the whole launch.
  std::vector<Part> partsToTime() const { return keptParts(devicesAreAlike() ? 1 : kept_.size()); }

  struct Outcome {
    int64_t cycles;
    sim::PersistentState after;
    sim::Handles handles;
  };
  Outcome simulate(const isa::Program& program, std::span<const Part> parts,
                   sim::Listener* listener, sim::Inspector* inspector = nullptr) const;

  std::shared_ptr<const Kernel> kernel_;
  isa::Topology topology_;
  sim::LaunchOptions options_;
  std::vector<SavedPart> kept_;
  sim::PersistentState before_;
  sim::Handles handles_;
  std::vector<sim::Hit> hits_;
  traces::Report report_;

  struct LazyAdvice {
    std::mutex mutex;
    std::optional<std::vector<traces::Advice>> items;
  };
  std::shared_ptr<LazyAdvice> advice_ = std::make_shared<LazyAdvice>();
};

}  // namespace tpusim::runtime
