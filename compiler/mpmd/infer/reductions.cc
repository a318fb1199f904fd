// Replaces the operations that are marked as reductions across meshes by `mpmd.reduce`.
#include "compiler/mpmd/infer/analysis.h"
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

/// A partial result with other users is expanded into its terms only while a reduction has fewer
/// than this. Otherwise `y = x + x; z = y + y; ...` would double at each step.
constexpr size_t kMostSharedTerms = 16;

ReductionAttr tagOf(Operation* op) {
  if (!op || !(reductionOf(op) || stackOf(op))) return nullptr;
  return op->getAttrOfType<ReductionAttr>(kReduceAttr);
}

/// StableHLO leaves open how often a reduce applies its initial value, so that is dropped.
SmallVector<Value> directTerms(Operation* op, const Analysis& analysis) {
  stablehlo::ConcatenateOp stack = stackOf(op);
  if (!stack) return op->getOperands();
  OpBuilder builder(op);
  return llvm::map_to_vector(stack.getInputs(), [&](Value layer) -> Value {
    auto term =
        stablehlo::ReshapeOp::create(builder, op->getLoc(), op->getResult(0).getType(), layer);
    analysis.sources.set(term, analysis.srcOf(layer));
    return term;
  });
}

SmallVector<Value> termsOf(Operation* root, const Analysis& analysis) {
  SmallVector<Value> terms;
  SmallVector<Value> pending = {root->getResult(0)};
  while (!pending.empty()) {
    const Value value = pending.pop_back_val();
    Operation* op = value.getDefiningOp();
    const bool is_small = terms.size() + pending.size() < kMostSharedTerms;
    if (tagOf(op) == tagOf(root) && (value.hasOneUse() || is_small)) {
      llvm::append_range(pending, llvm::reverse(directTerms(op, analysis)));
    } else {
      terms.push_back(value);
    }
  }
  return terms;
}

void convert(FuncOp function, const Analysis& analysis, bool converts_all) {
  // What flows into an `mpmd.reduce` through operations of one operand.
  DenseSet<Operation*> requested;
  const auto request = [&](Operation* op) {
    for (const Value operand : op->getOperands()) requested.insert(operand.getDefiningOp());
  };
  for (Operation* op : reversed(placeableOps(function.front()))) {
    const bool is_requested = requested.contains(op);
    if (isa<ReduceOp>(op) || (is_requested && isMeshless(op) && op->getNumOperands() == 1))
      request(op);
    if (!tagOf(op) || !(converts_all || is_requested || op->use_empty())) continue;
    if (!op->use_empty()) {
      const SmallVector<Value> terms = termsOf(op, analysis);
      OpBuilder builder(op);
      auto reduce =
          ReduceOp::create(builder, op->getLoc(), op->getResult(0).getType(), terms, tagOf(op));
      analysis.sources.set(reduce, analysis.sources.of(op));
      analysis.uses.set(reduce, analysis.uses.of(op));
      op->replaceAllUsesWith(reduce);
      request(reduce);
    }
    op->erase();
  }
  function.walk([](stablehlo::ConcatenateOp stack) {
    if (stack->use_empty()) stack.erase();
  });
}

}  // namespace

void convertReduceOps(ModuleOp module, bool infers_reductions) {
  const Analysis analysis(module);
  for (const FuncOp function : mpmdFunctions(module))
    convert(function, analysis, infers_reductions);
}

}  // namespace tpusim::mpmd
