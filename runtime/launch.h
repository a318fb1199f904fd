// One launch of a kernel, and its report. It keeps the inputs that decide its control flow and
// addresses, so it can be timed again: for the price of an overhead, or for a trace.
#pragma once

#include <span>

#include "runtime/kernel.h"
#include "sim/inspect/inspector.h"
#include "sim/lasting_state.h"
#include "sim/run.h"
#include "traces/report.h"

namespace tpusim::runtime {

/// What one device brings to a launch.
struct Part {
  sim::Device device;
  sim::LaunchArrays arrays;
};

/// Makes the inspector for a launch with values. It may return null.
using InspectorFactory = std::function<std::unique_ptr<sim::Inspector>(const Kernel&)>;

/// Of JAX's whole path to an operation, such as "jit(f)/layer0/pallas_call", the user's own scopes.
std::string namedScopesIn(std::string_view path);

class Launch {
 public:
  /// `before` is what earlier launches have left on the chips. It has no report until `run`.
  Launch(std::shared_ptr<const Kernel> kernel, std::span<const Part> parts, isa::Topology topology,
         sim::LaunchOptions options, sim::LastingState before);
  /// Makes one launch of those of an independent kernel on different chips of a topology.
  static Launch joined(std::span<const Launch> launches);

  /// Simulates it with nothing else on the chips, and returns what it leaves there.
  sim::LastingState run(std::span<const Part> parts, const InspectorFactory& inspect);
  /// For its report. `path` is as for `namedScopesIn`.
  void setCaller(std::string_view path, std::string call_site);

  std::vector<sim::Hit> takeHits() { return std::move(hits_); }
  const Kernel& kernel() const { return *kernel_; }
  const sim::Handles& handles() const { return handles_; }
  /// Its overheads lack their cycles.
  const traces::Report& report() const { return report_; }
  /// The cycles that the launch would save if this cause's instructions were free.
  int64_t cyclesOf(isa::Cause cause) const;
  /// The cycles of another kernel in this one's place, with the same steering inputs. Empty if it
  /// faults.
  std::optional<int64_t> cyclesOf(isa::Program lowered) const;
  /// The first call compiles and times the changed kernels.
  const std::vector<traces::Advice>& advice() const;
  /// With the cycles of its overheads, and with its advice unless that would take long.
  traces::Report fullReport() const;
  /// Runs `kernel().program()` again, timing only.
  void replay(sim::Listener& listener) const;
  /// Runs it again on these arrays, to get the values of a launch that was only timed.
  void compute(std::span<const Part> parts) const;

 private:
  /// A part, with only the inputs that steer.
  struct Kept {
    sim::Device device;
    std::vector<std::vector<std::byte>> inputs;
  };

  void keep(const Part& part);
  /// Times the kernel and its baseline, and goes on with the faster. The search only estimated.
  traces::LayoutSearch takeFasterLayouts();
  /// Whether every device takes just the time of the first.
  bool devicesAreAlike() const;
  /// The first `count` parts, for timing only.
  std::vector<Part> keptParts(size_t count) const;
  /// As many of those as it takes to time the launch.
  std::vector<Part> partsToTime() const { return keptParts(devicesAreAlike() ? 1 : kept_.size()); }

  struct Outcome {
    int64_t cycles;
    sim::LastingState after;
    sim::Handles handles;
  };
  Outcome simulate(const isa::Program& program, std::span<const Part> parts,
                   sim::Listener* listener, sim::Inspector* inspector = nullptr) const;

  std::shared_ptr<const Kernel> kernel_;
  isa::Topology topology_;
  sim::LaunchOptions options_;
  std::vector<Kept> kept_;
  sim::LastingState before_;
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
