// The pass `tpu-hoist-mx-scales`. It measures whether each rewrite saves cycles, applies those that
// do, and tells the user what it did.
#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/mx/rewrite.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/schedule/schedule.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_HOISTMXSCALESPASS
#include "compiler/common/passes.h.inc"

namespace {

/// Remarks reach those who run `tpu-opt`, and warnings those who read a report.
void explain(Operation* op, bool is_rewritten, const std::string& reason) {
  const std::string message =
      fmt::format("{}: {}", is_rewritten ? "scales hoisted" : "scales not hoisted", reason);
  mlir::emitRemark(op->getLoc(), message);
  warnAt(op, is_rewritten ? "mx-scales-hoisted" : "mx-scales-not-hoisted", message);
}

class Hoister {
 public:
  Hoister(ModuleOp module, std::string device, const HoistOptions& options, bool only_if_faster)
      : module_(module),
        device_(std::move(device)),
        chip_(isa::loadGeneration(device_)),
        options_(options),
        only_if_faster_(only_if_faster) {}

  void run() {
    llvm::SetVector<mlir::Block*> blocks;
    for (func::FuncOp function : module_.getOps<func::FuncOp>())
      function.walk([&](tpu::MatmulOp matmul) { blocks.insert(matmul->getBlock()); });
    if (blocks.empty()) {
      mlir::emitRemark(module_.getLoc(),
                       "scales not hoisted: there is no tpu.matmul. StableHLO needs --tpu-import");
    }
    // A guard copies no region, so a rewrite adds no block that is still to be visited.
    llvm::MapVector<func::FuncOp, bool> has_candidate;
    for (mlir::Block* block : blocks)
      has_candidate[block->getParent()->getParentOfType<func::FuncOp>()] |= visit(*block);
    for (const auto& [function, found] : has_candidate) {
      if (!found)
        explain(function, false,
                "no operand of a matmul is shown to be E2M1 elements times a scale");
    }
  }

 private:
  struct Verdict {
    bool rewrite = true;
    std::string timing;
  };

  /// Returns whether the block has a candidate.
  bool visit(mlir::Block& block) {
    const std::vector<HoistPlan> plans = planHoists(block, chip_, options_);
    const auto isPossible = [](const HoistPlan& plan) {
      return plan.justification != Justification::kNone;
    };
    const bool any_is_possible = llvm::any_of(plans, isPossible);
    const Verdict verdict = any_is_possible && only_if_faster_ ? weigh(block) : Verdict();
    for (const HoistPlan& plan : plans) {
      if (!isPossible(plan)) {
        explain(plan.candidate.matmul, false, plan.reason);
      } else if (!verdict.rewrite) {
        explain(plan.candidate.matmul, false, verdict.timing + ". when=safe rewrites it anyway");
      } else {
        explain(plan.candidate.matmul, true,
                verdict.timing.empty() ? plan.reason : plan.reason + "; " + verdict.timing);
      }
    }
    if (any_is_possible && verdict.rewrite) applyHoists(plans, options_, Fallback::kDirect);
    return !plans.empty();
  }

  /// Compiles and schedules both versions. They differ only in this block, so each instruction
  /// that differs runs equally often, and the lengths of the schedules can be compared.
  Verdict weigh(mlir::Block& block) const {
    mlir::IRMapping copies;
    const mlir::OwningOpRef<ModuleOp> trial = cast<ModuleOp>(module_->clone(copies));
    applyHoists(planHoists(*copies.lookup(&block), chip_, options_), options_, Fallback::kEmpty);
    try {
      const int64_t direct = scheduledCycles(module_);
      const int64_t factored = scheduledCycles(*trial);
      return {factored < direct,
              fmt::format("on {} the code is scheduled in {} cycles factored, and {} direct",
                          chip_.name, factored, direct)};
    } catch (const Error& error) {
      return {false, fmt::format("the two forms cannot be timed ({})",
                                 llvm::join(llvm::split(error.fields().message, '\n'), " "))};
    }
  }

  /// Compiles with `compat` "all". Whether a cast may be emulated is left for the real compilation
  /// to decide.
  int64_t scheduledCycles(ModuleOp module) const {
    const mlir::OwningOpRef<ModuleOp> copy = module.clone();
    plan::Plan compiled = compileImported(*copy, {.device = device_, .compat = "all"});
    int64_t cycles = 0;
    for (isa::Program& kernel : compiled.kernels) schedule(std::move(kernel), chip_, &cycles);
    return cycles;
  }

  ModuleOp module_;
  std::string device_;
  isa::Generation chip_;
  HoistOptions options_;
  bool only_if_faster_;
};

std::optional<mx::CodeRange> declaredBy(const std::string& text, const char* option) {
  if (text.empty()) return std::nullopt;
  return mx::CodeRange::parse(text, option);
}

struct HoistMxScalesPass : impl::HoistMxScalesPassBase<HoistMxScalesPass> {
  using Base::Base;
  void runOnOperation() override {
    const auto hoist = [&] {
      if (when != "faster" && when != "safe" && when != "forced")
        badInput("`when` must be faster, safe or forced, not '{}'", when.getValue());
      const HoistOptions options{
          {declaredBy(lhs_codes, "lhs-codes"), declaredBy(rhs_codes, "rhs-codes")},
          when == "forced"};
      Hoister(getOperation(), deviceFor(getOperation(), device), options, when == "faster").run();
    };
    if (mlir::failed(reportingErrors(getOperation(), hoist))) signalPassFailure();
  }
};

}  // namespace
}  // namespace tpusim::compiler
