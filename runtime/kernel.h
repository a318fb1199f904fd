// A kernel that has been scheduled, and is ready to launch.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "compiler/plan/plan.h"
#include "sim/dataflow/block_cache.h"

namespace tpusim::runtime {

/// Several threads may use one kernel at the same time.
class Kernel {
 public:
  Kernel(isa::Program lowered, isa::Generation chip);
  /// Takes one of the plan's kernels, with its baseline if it has one.
  Kernel(plan::Plan& plan, size_t number);

  const isa::Generation& chip() const { return chip_; }
  /// The program as the compiler produced it. It is unscheduled, unless the input was a scheduled
  /// listing.
  const isa::Program& lowered() const { return lowered_; }
  const isa::Program& program() const { return program_; }
  /// For the launches of `program`.
  sim::BlockCache& blockCache() const { return block_cache_; }
  /// Whether its launches neither reach other cores nor have semaphores that outlive them. Devices
  /// may then run it one at a time.
  bool isIndependent() const { return is_independent_; }
  /// For a kernel compiled with `layouts` "best", the same kernel with Mosaic's layouts. Otherwise
  /// null.
  const std::shared_ptr<const Kernel>& baseline() const { return baseline_; }
  /// Makes changed copies of the kernel, for advice. Null if the kernel cannot be compiled again.
  const plan::VariantMaker& variants() const { return variants_; }
  /// The program scheduled again as if the instructions of one cause took no time.
  const isa::Program& programWithout(isa::Cause cause) const;

 private:
  isa::Generation chip_;
  isa::Program lowered_;
  isa::Program program_;
  bool is_independent_;
  std::shared_ptr<const Kernel> baseline_;
  plan::VariantMaker variants_;
  mutable sim::BlockCache block_cache_;
  mutable std::mutex mutex_;
  mutable std::map<isa::Cause, isa::Program> without_;
};

}  // namespace tpusim::runtime
