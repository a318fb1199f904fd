// Removes needless operands and results from named computations and fragments. A value that crosses
// a boundary for no reason would pin an input to the wrong mesh, or would be transferred for
// nothing.
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

Block& bodyOf(Operation* op) { return op->getRegion(0).front(); }

/// A barrier between an argument and the return orders nothing.
void bypassBarrier(stablehlo::BarrierOp barrier) {
  llvm::BitVector bypassed(barrier.getNumResults());
  for (auto [index, input, output] : llvm::enumerate(barrier.getInputs(), barrier.getOutputs())) {
    if (isa<BlockArgument>(input) && output.hasOneUse() && isa<ReturnOp>(*output.user_begin())) {
      output.replaceAllUsesWith(input);
      bypassed.set(index);
    }
  }
  if (bypassed.none()) return;
  barrier->eraseOperands(bypassed);
  mlir::IRRewriter(barrier.getContext()).eraseOpResults(barrier, bypassed);
}

/// Redirects the users of repeated arguments, of repeated results, and of results that are just
/// arguments, so that all of those become unused.
void shortCircuit(Operation* op) {
  Block& body = bodyOf(op);
  DenseMap<Value, Value> first;
  for (auto [operand, argument] : llvm::zip(op->getOperands(), body.getArguments())) {
    if (const auto [entry, is_first] = first.try_emplace(operand, argument); !is_first)
      argument.replaceAllUsesWith(entry->second);
  }
  for (auto [returned, result] : llvm::zip(body.back().getOperands(), op->getResults())) {
    const auto argument = dyn_cast<BlockArgument>(returned);
    const Value same = argument ? op->getOperand(argument.getArgNumber())
                                : first.try_emplace(returned, result).first->second;
    if (same != result && same.getType() == result.getType()) result.replaceAllUsesWith(same);
  }
}

Operation* dropUnusedResults(Operation* op) {
  Operation& end = bodyOf(op).back();
  llvm::BitVector unused(op->getNumResults());
  for (const auto [index, result, returned] :
       llvm::enumerate(op->getResults(), end.getOperands())) {
    Operation* producer = returned.getDefiningOp();
    unused[index] = result.use_empty() && (!producer || mlir::isMemoryEffectFree(producer));
  }
  if (unused.none()) return op;
  end.eraseOperands(unused);
  return mlir::IRRewriter(op->getContext()).eraseOpResults(op, unused);
}

void dropUnusedOperands(Operation* op) {
  llvm::BitVector unused(op->getNumOperands());
  for (const BlockArgument argument : bodyOf(op).getArguments())
    unused[argument.getArgNumber()] = argument.use_empty();
  op->eraseOperands(unused);
  bodyOf(op).eraseArguments(unused);
}

/// Goes backwards, so that one sweep finds all that is dead.
template <typename Boundary>
void sweep(Block& block) {
  for (Operation& each : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&each)) {
      each.erase();
    } else if (isa<Boundary>(each)) {
      Operation* op = dropUnusedResults(&each);
      sweep<Boundary>(bodyOf(op));
      dropUnusedOperands(op);
    } else if (isa<ForOp>(each)) {
      sweep<Boundary>(bodyOf(&each));
    }
  }
}

template <typename Boundary>
void trim(ModuleOp module) {
  module.walk([](Boundary op) { shortCircuit(op); });
  for (FuncOp function : module.getOps<FuncOp>()) {
    for (Block& block : function) sweep<Boundary>(block);
  }
}

}  // namespace

void simplifyNamedComputations(ModuleOp module) {
  module.walk([](stablehlo::BarrierOp barrier) {
    if (isa<NamedComputationOp>(barrier->getParentOp())) bypassBarrier(barrier);
  });
  trim<NamedComputationOp>(module);
}

void simplifyFragments(ModuleOp module) { trim<FragmentOp>(module); }

}  // namespace tpusim::mpmd
