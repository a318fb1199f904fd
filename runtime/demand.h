// Which arrays of a plan a run needs the values of.
//
// A timing-only run needs only the arrays that can affect a branch, an address or the size of a
// copy. That may happen inside a kernel, where the compiler has marked the array as a control
// input, or in the plan's own loops and branches. A step that makes such an array has to compute
// its values, and so needs all its operands too:
//
//     a2 = launch routing (a0)        computes: a0 and a2 are needed
//     a3 = launch experts (a1, a2)    a2 is a control input; a1 and a3 are never allocated
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/kernel.h"

namespace tpusim::runtime {

using Kernels = std::vector<std::shared_ptr<const Kernel>>;

class Demand {
 public:
  /// For a run with values, which needs every array.
  explicit Demand(const plan::Plan& plan)
      : is_needed_(plan.arrays.size(), true), computes_(is_needed_) {}
  /// For a timing-only run.
  Demand(const plan::Plan& plan, const Kernels& kernels);

  bool needs(plan::ArrayId array) const { return is_needed_[array]; }
  /// Whether a launch or an exchange has to give values to its results.
  bool computes(const plan::Step& step) const {
    return !step.results.empty() && computes_[step.results.front()];
  }

 private:
  void need(plan::ArrayId array);
  /// Each of `sources` is needed if its counterpart in `targets` is.
  void needSources(std::span<const plan::ArrayId> sources, std::span<const plan::ArrayId> targets);
  void visit(const plan::Block& block, const Kernels& kernels);
  void visitLaunch(const plan::Step& step, const plan::Launch& launch, const isa::Program& program);
  void visitLoop(const plan::Step& step, const plan::Loop& loop, const Kernels& kernels);

  std::vector<bool> is_needed_;
  /// For each array that is the first result of a step, whether that step computes values.
  std::vector<bool> computes_;
  size_t needed_count_ = 0;
};

}  // namespace tpusim::runtime
