// The pass `program-order`. A collective, a SparseCore kernel or a copy to or from the host runs in
// the background, from when the core reaches it until a kernel needs its result. This pass moves
// those two points apart, as XLA's scheduler does.
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/steps.h"

namespace tpusim::program {
namespace {

/// Background work moves ahead of this many dots or kernels. Any further, and a model that gathers
/// its weights layer by layer would hold many layers at once.
constexpr int kLookahead = 2;

bool isHeavy(Operation* op) {
  return op->hasAttr(kKindAttr) || isPallasCall(op) || isa<hlo::WhileOp, hlo::CaseOp>(op);
}
bool isLight(Operation* op) {
  return isa<FusionOp, hlo::ReshapeOp>(op) && !isHeavy(op) && !op->hasAttr(kOnHostAttr);
}

bool copiesToHost(Operation* op) {
  const auto numbers = op->getAttrOfType<mlir::DenseI64ArrayAttr>(kOnHostAttr);
  return numbers && op->getNumOperands() > 0 &&
         llvm::is_contained(numbers.asArrayRef(), op->getNumOperands());
}

bool runsInBackground(Operation* op) {
  if (!isPallasCall(op)) return isa<CollectiveOp>(op) || op->hasAttr(kOnHostAttr);
  const auto config = op->getAttrOfType<mlir::StringAttr>("backend_config");
  // JAX 0.10 writes the first of these, and JAX 0.12 only the second.
  return config && (config.getValue().contains("\"DEVICE_TYPE_SPARSECORE\"") ||
                    config.getValue().contains("\"sparse_core_config\""));
}

bool hasEffects(Operation* op) {
  const auto flag = op->getAttrOfType<mlir::BoolAttr>("has_side_effect");
  return (flag && flag.getValue()) || isa<hlo::WhileOp, hlo::CaseOp>(op);
}

bool reads(Operation* reader, Operation* op) {
  return llvm::any_of(op->getUsers(), [&](Operation* user) { return reader->isAncestor(user); });
}

/// Moves background work earlier, together with the cheap operations that it needs, such as the
/// slice and the cast of a weight.
void hoist(Operation* background) {
  SmallVector<Operation*> moving{background};
  Operation* place = background;
  int passed = 0;
  for (Operation* op = background->getPrevNode(); op && !runsInBackground(op);
       op = op->getPrevNode()) {
    if (llvm::any_of(moving, [&](Operation* each) { return reads(each, op); })) {
      if (!isLight(op)) break;
      moving.push_back(op);
    } else if (isHeavy(op)) {
      // Two Pallas kernels may be ordered by their effects, and not only by their operands.
      if (++passed > kLookahead || (hasEffects(op) && hasEffects(background))) break;
      place = op;
    } else if (isPallasCall(background) && isLight(op)) {
      // A SparseCore kernel is worth overlapping with any work of the TensorCore's.
      place = op;
    }
  }
  for (Operation* op : moving) {
    if (!place->isBeforeInBlock(op)) continue;
    op->moveBefore(place);
    place = op;
  }
}

/// A copy to the host starts as soon as its operands are made, since it takes no more HBM.
void startEarliest(Operation* copy) {
  // It does not pass a copy from the host, which may read what it overwrites.
  const auto mustFollow = [&](Operation* op) {
    return reads(copy, op) || (op->hasAttr(kOnHostAttr) && !copiesToHost(op));
  };
  Operation* place = copy;
  while (place->getPrevNode() && !mustFollow(place->getPrevNode())) place = place->getPrevNode();
  if (place != copy) copy->moveBefore(place);
}

/// Moves cheap work on the result of background work later, to just before something needs it.
void sinkUsers(Block& block) {
  llvm::SetVector<Operation*> waiting;
  for (Operation& op : block) {
    const bool follows = llvm::any_of(op.getOperands(), [&](Value operand) {
      Operation* maker = operand.getDefiningOp();
      return maker && (runsInBackground(maker) || waiting.contains(maker));
    });
    if (follows && isLight(&op)) waiting.insert(&op);
  }
  for (Operation* op : llvm::reverse(waiting)) {
    Operation* first = block.getTerminator();
    for (Operation* user : op->getUsers()) {
      user = block.findAncestorOpInBlock(*user);
      if (user->isBeforeInBlock(first)) first = user;
    }
    op->moveBefore(first);
  }
}

}  // namespace

void orderForOverlap(ModuleOp module) {
  for (Block* block : programBlocksOf(module)) {
    for (Operation* op : llvm::filter_to_vector(llvm::make_pointer_range(*block), runsInBackground))
      copiesToHost(op) ? startEarliest(op) : hoist(op);
    sinkUsers(*block);
  }
}

}  // namespace tpusim::program
