// A plan that is ready to run: its kernels scheduled, and its meshes placed on chips.
#pragma once

#include "compiler/common/options.h"
#include "runtime/array.h"
#include "runtime/demand.h"
#include "runtime/hbm_plan.h"
#include "runtime/launch.h"
#include "runtime/placement.h"

namespace tpusim::runtime {

/// An executable is immutable, so sessions and threads may share one.
class Executable {
 public:
  /// For a plan with one mesh, whose device i is chip i. `topology` is as for `topologyFor`.
  explicit Executable(plan::Plan plan, const std::string& topology = "");
  /// Throws if a whole program does not fit in HBM.
  Executable(plan::Plan plan, Placement placement, const compiler::Progress& progress = nullptr);

  /// The plan. Its programs have been moved into `kernels`, and each launch names the fastest of
  /// its alternative tilings.
  const plan::Plan& plan() const { return plan_; }
  const Kernels& kernels() const { return kernels_; }
  /// The timing on one chip of a kernel for which `plan::Launch::hasFixedTime` holds.
  const Launch& timingOf(size_t kernel) const { return *timings_[kernel]; }
  const Placement& placement() const { return placement_; }
  const Demand& timingDemand() const { return *timing_demand_; }
  /// Available only for a whole program on one mesh.
  const HbmPlan& hbm() const { return hbm_; }

  /// The types of the whole arrays, before sharding. A session also takes and returns whole arrays.
  std::vector<isa::ArrayType> inputTypes() const;
  std::vector<isa::ArrayType> outputTypes() const;
  /// Whether a timing-only run needs the values of this input.
  bool isControlInput(size_t input) const {
    return timing_demand_->needs(plan_.main.parameters[input]);
  }

 private:
  void prepare(const compiler::Progress& progress);

  Placement placement_;
  plan::Plan plan_;
  Kernels kernels_;
  /// Indexed by kernel. Null for a kernel whose time is not fixed.
  std::vector<std::shared_ptr<const Launch>> timings_;
  std::optional<Demand> timing_demand_;
  HbmPlan hbm_;
};

}  // namespace tpusim::runtime
