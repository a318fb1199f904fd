// A plan that is ready to run: its kernels scheduled, and its meshes placed on chips.
#pragma once

#include "compiler/common/options.h"
#include "runtime/array.h"
#include "runtime/demand.h"
#include "runtime/hbm_plan.h"
#include "runtime/launch.h"
#include "runtime/placement.h"

namespace tpusim::runtime {

/// It never changes, so sessions and threads may share one.
class Executable {
 public:
  /// For a plan with one mesh, whose device i is chip i. `topology` is as for `topologyFor`.
  explicit Executable(plan::Plan plan, const std::string& topology = "");
  /// Throws if a whole program does not fit in HBM.
  Executable(plan::Plan plan, Placement placement, const compiler::Progress& progress = nullptr);

  /// Its kernels have moved to `kernels`, and each launch has the fastest of its alternatives.
  const plan::Plan& plan() const { return plan_; }
  const Kernels& kernels() const { return kernels_; }
  /// Of a kernel that `plan::Launch::hasFixedTime`: its launch on one chip.
  const Launch& timingOf(size_t kernel) const { return *timings_[kernel]; }
  const Placement& placement() const { return placement_; }
  const Demand& timingDemand() const { return *timing_demand_; }
  /// Only of a whole program on one mesh.
  const HbmPlan& hbm() const { return hbm_; }

  /// These, and the arrays that a session takes and gives, are the whole arrays.
  std::vector<isa::ArrayType> inputTypes() const;
  std::vector<isa::ArrayType> outputTypes() const;
  /// Whether a timing-only run needs the values of this input.
  bool steers(size_t input) const { return timing_demand_->needs(plan_.main.parameters[input]); }

 private:
  void prepare(const compiler::Progress& progress);

  Placement placement_;
  plan::Plan plan_;
  Kernels kernels_;
  /// By kernel.
  std::vector<std::shared_ptr<const Launch>> timings_;
  std::optional<Demand> timing_demand_;
  HbmPlan hbm_;
};

}  // namespace tpusim::runtime
