// `program-order`. A collective runs beside the core, from when the core reaches it until a kernel
// needs its result. So this moves the two apart, as XLA's scheduler does.
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/steps.h"

namespace tpusim::program {
namespace {

/// A collective moves ahead of this many dots or kernels. Any further, and a model that gathers its
/// weights layer by layer would hold many layers at once.
constexpr int kLookahead = 2;

bool isHeavy(Operation* op) {
  return op->hasAttr(kKindAttr) || isPallasCall(op) || isa<hlo::WhileOp, hlo::CaseOp>(op);
}
bool isLight(Operation* op) { return isa<FusionOp, hlo::ReshapeOp>(op) && !isHeavy(op); }

bool reads(Operation* reader, Operation* op) {
  return llvm::any_of(op->getUsers(), [&](Operation* user) { return reader->isAncestor(user); });
}

/// Takes along the light operations that it needs, such as the slice and the cast of a weight.
void hoist(Operation* collective) {
  SmallVector<Operation*> moving{collective};
  Operation* place = collective;
  int passed = 0;
  for (Operation* op = collective->getPrevNode(); op && !isa<CollectiveOp>(op);
       op = op->getPrevNode()) {
    if (llvm::any_of(moving, [&](Operation* each) { return reads(each, op); })) {
      if (!isLight(op)) break;
      moving.push_back(op);
    } else if (isHeavy(op)) {
      if (++passed > kLookahead) break;
      place = op;
    }
  }
  for (Operation* op : moving) {
    if (!place->isBeforeInBlock(op)) continue;
    op->moveBefore(place);
    place = op;
  }
}

/// Light work on the result of a collective waits until something else needs it.
void sinkUsers(Block& block) {
  llvm::SetVector<Operation*> waiting;
  for (Operation& op : block) {
    const bool follows = llvm::any_of(op.getOperands(), [&](Value operand) {
      Operation* maker = operand.getDefiningOp();
      return maker && (isa<CollectiveOp>(maker) || waiting.contains(maker));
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
    for (const CollectiveOp collective : llvm::to_vector(block->getOps<CollectiveOp>()))
      hoist(collective);
    sinkUsers(*block);
  }
}

}  // namespace tpusim::program
