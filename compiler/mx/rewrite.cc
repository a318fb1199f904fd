#include "compiler/mx/rewrite.h"

#include "compiler/mx/code_check.h"

namespace tpusim::compiler {
namespace {

/// On a matmul that a guard falls back to, so that a second run of the pass leaves it alone.
constexpr llvm::StringLiteral kFallbackAttr = "tpu.mx_fallback";

constexpr std::array kSides = {"the left operand", "the right operand"};

HoistPlan planFor(const MxCandidate& candidate, const HoistOptions& options) {
  if (!candidate.obstacle.empty()) return {candidate, Justification::kNone, candidate.obstacle};
  std::array codes{candidate.operands[0].codes, candidate.operands[1].codes};
  const auto violation = [&] { return candidate.condition.violation(codes[0], codes[1], kSides); };
  const auto ranges = [&] {
    return fmt::format("codes {} to {} on the left and {} to {} on the right", codes[0].low,
                       codes[0].high, codes[1].low, codes[1].high);
  };
  if (!violation())
    return {candidate, Justification::kProven,
            fmt::format("the kernel itself keeps to {}", ranges())};
  for (const auto [known, declared] : llvm::zip(codes, options.declared)) {
    if (declared)
      known = {std::max(known.low, declared->low), std::min(known.high, declared->high)};
  }
  if (!violation()) {
    return {
        candidate, Justification::kDeclared,
        fmt::format("the declaration, which is checked as the kernel runs, leaves {}", ranges())};
  }
  if (options.force) {
    return {candidate, Justification::kForced,
            fmt::format("it was forced, and may change the results: {}", *violation())};
  }
  return {candidate, Justification::kGuarded,
          fmt::format("a guard falls back to the direct form where it must: {}", *violation())};
}

bool isProfilerMark(Operation* op) { return llvm::isa<tpu::TraceStartOp, tpu::TraceStopOp>(op); }

bool continuesRun(Operation* op) {
  return op && op->getNumRegions() == 0 && !op->hasTrait<mlir::OpTrait::IsTerminator>() &&
         (mlir::isMemoryEffectFree(op) || mlir::hasSingleEffect<mlir::MemoryEffects::Read>(op) ||
          isProfilerMark(op));
}

/// Erases dead operations, except those with regions, which the pass may still have to visit.
void eraseDead(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.getNumRegions() == 0 && mlir::isOpTriviallyDead(&op)) op.erase();
  }
}

class RunRewriter {
 public:
  explicit RunRewriter(Operation* member) : b_(member->getLoc(), member) {
    while (continuesRun(member->getPrevNode())) member = member->getPrevNode();
    for (end_ = member; continuesRun(end_); end_ = end_->getNextNode()) {
      if (!isProfilerMark(end_)) run_.insert(end_);
    }
    b_.setInsertionPoint(end_);
  }

  bool contains(Operation* op) const { return run_.contains(op); }

  void checkDeclarations(ArrayRef<const MxCandidate*> candidates, const HoistOptions& options) {
    for (const auto [side, range] : llvm::enumerate(options.declared)) {
      SmallVector<const MxOperand*> unproven;
      for (const MxCandidate* candidate : candidates) {
        if (range && !range->contains(candidate->operands[side].codes))
          unproven.push_back(&candidate->operands[side]);
      }
      if (unproven.empty()) continue;
      mlir::cf::AssertOp::create(
          b_, buildRangeTest(b_, unproven, *range),
          fmt::format("broken promise: the {} of {} are declared to be from {} to {}",
                      unproven[0]->isScaled() ? "scale codes" : "exponent fields", kSides[side],
                      range->low, range->high));
    }
  }

  /// Builds the guard. The original run stays in place, so that the tests can read its values, and
  /// the operations after it use the results of the guarded copy.
  void guard(ArrayRef<const MxCandidate*> candidates, Fallback fallback) {
    // With the store inside, its value need not be carried out of the branch.
    Operation* store = llvm::isa<tpu::VectorStoreOp>(end_) ? end_ : nullptr;
    const SmallVector<Value> results = resultsOf(candidates, store);
    auto branch = scf::IfOp::create(b_, ValueRange(results).getTypes(), buildGuard(b_, candidates),
                                    /*addThenBlock=*/true, /*addElseBlock=*/true);

    const mlir::IRMapping factored = copyRun(*branch.thenBlock(), store, results);
    for (const MxCandidate* candidate : llvm::reverse(candidates)) factor(*candidate, factored);
    if (fallback == Fallback::kDirect) {
      copyRun(*branch.elseBlock(), store, results);
      for (auto matmul : branch.elseBlock()->getOps<tpu::MatmulOp>())
        matmul->setAttr(kFallbackAttr, b_.getUnitAttr());
    } else {
      b_.setInsertionPointToStart(branch.elseBlock());
      scf::YieldOp::create(b_, llvm::map_to_vector(results, [&](Value result) -> Value {
                             return arith::ConstantOp::create(b_, b_.getZeroAttr(result.getType()));
                           }));
    }
    eraseDead(*branch.thenBlock());
    eraseDead(*branch.elseBlock());

    if (store) store->erase();
    for (auto [old, fresh] : llvm::zip(results, branch.getResults())) {
      Value(old).replaceUsesWithIf(fresh, [&](mlir::OpOperand& use) {
        return branch->isBeforeInBlock(topOf(use.getOwner()));
      });
    }
  }

 private:
  Operation* topOf(Operation* user) const {
    return run_.front()->getBlock()->findAncestorOpInBlock(*user);
  }

  /// What depends on the candidates and is used after the run.
  SmallVector<Value> resultsOf(ArrayRef<const MxCandidate*> candidates, Operation* store) const {
    llvm::DenseSet<Operation*> dependent;
    for (const MxCandidate* candidate : candidates) dependent.insert(candidate->matmul);
    const auto isLater = [&](Operation* user) {
      return user != store && !topOf(user)->isBeforeInBlock(end_);
    };
    SmallVector<Value> results;
    for (Operation* op : run_) {
      if (!dependent.contains(op)) continue;
      dependent.insert_range(op->getUsers());
      for (const Value result : op->getResults()) {
        if (!llvm::isa<MemRefType>(result.getType()) && llvm::any_of(result.getUsers(), isLater))
          results.push_back(result);
      }
    }
    return results;
  }

  mlir::IRMapping copyRun(mlir::Block& arm, Operation* store, ArrayRef<Value> results) {
    b_.setInsertionPointToStart(&arm);
    mlir::IRMapping copies;
    for (Operation* op : run_) b_.clone(*op, copies);
    if (store) b_.clone(*store, copies);
    scf::YieldOp::create(
        b_, llvm::map_to_vector(results, [&](Value result) { return copies.lookup(result); }));
    return copies;
  }

  ImplicitLocOpBuilder b_;
  llvm::SetVector<Operation*> run_;
  /// The first operation after the run.
  Operation* end_;
};

}  // namespace

std::vector<HoistPlan> planHoists(mlir::Block& block, const isa::Generation& chip,
                                  const HoistOptions& options) {
  ValueSets values;
  std::vector<HoistPlan> plans;
  for (const tpu::MatmulOp matmul : block.getOps<tpu::MatmulOp>()) {
    const std::optional<MxCandidate> candidate = findCandidate(matmul, chip, values);
    if (!candidate) continue;
    const bool can_branch = block.getParent()->hasOneBlock();
    if (matmul->hasAttr(kFallbackAttr)) {
      plans.push_back({*candidate, Justification::kNone, "it is what a guard falls back to"});
    } else if (!can_branch) {
      plans.push_back({*candidate, Justification::kNone, "its control flow is not structured"});
    } else {
      plans.push_back(planFor(*candidate, options));
    }
  }
  return plans;
}

void applyHoists(ArrayRef<HoistPlan> plans, const HoistOptions& options, Fallback fallback) {
  if (plans.empty()) return;
  mlir::Block& block = *plans[0].candidate.matmul->getBlock();
  // A candidate may read the result of an earlier one, and a rewrite redirects only the uses that
  // exist. So the last goes first, and tests are built before what they test is rewritten.
  while (!plans.empty()) {
    RunRewriter run(plans.back().candidate.matmul);
    const auto own = plans.drop_until(
        [&](const HoistPlan& plan) { return run.contains(plan.candidate.matmul); });
    plans = plans.drop_back(own.size());

    SmallVector<const MxCandidate*> rewritten;
    bool needs_guard = false;
    for (const HoistPlan& plan : own) {
      if (plan.justification != Justification::kNone) rewritten.push_back(&plan.candidate);
      needs_guard |= plan.justification == Justification::kGuarded;
    }
    run.checkDeclarations(rewritten, options);
    if (needs_guard) {
      run.guard(rewritten, fallback);
    } else {
      for (const MxCandidate* candidate : llvm::reverse(rewritten)) factor(*candidate);
    }
  }
  eraseDead(block);
}

}  // namespace tpusim::compiler
