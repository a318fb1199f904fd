// Turns the user's named computations and named tensors into fragments, assigns and unassigns.
#include "compiler/mpmd/import/options.h"

namespace tpusim::mpmd {
namespace {

using Assignment = llvm::StringMap<Destination>;

StringRef nameOf(NamedComputationOp computation) { return computation.getOrigin().getName(); }

const Destination* find(const Assignment& assignment, StringRef name) {
  const auto found = assignment.find(name);
  return found == assignment.end() ? nullptr : &found->second;
}

void replaceAndErase(Operation* op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

void dissolve(NamedComputationOp computation) {
  Block& body = computation.getRegion().front();
  for (auto [argument, operand] : llvm::zip(body.getArguments(), computation.getInputs()))
    argument.replaceAllUsesWith(operand);
  computation->getBlock()->getOperations().splice(computation->getIterator(), body.getOperations(),
                                                  body.begin(), std::prev(body.end()));
  replaceAndErase(computation, body.back().getOperands());
}

void inlineNested(Operation* op, NamedComputationOp outer, const Assignment& assignment) {
  const Destination* home = find(assignment, nameOf(outer));
  if (!home) {
    reject(outer.getLoc(),
           "Parent NamedComputation '{}' is not assigned. Add it to the assignment.",
           nameOf(outer));
  }
  constexpr const char* kRemedy =
      "Assign both alike, or leave the inner name out of the assignment.";
  if (auto inner = dyn_cast<NamedComputationOp>(op)) {
    const Destination* own = find(assignment, nameOf(inner));
    if (own && (own->mesh != home->mesh || own->stage != home->stage)) {
      reject(op->getLoc(),
             "NamedComputation '{}' is nested in a NamedComputation '{}' which has a "
             "different mesh or stage assignment. {}",
             nameOf(inner), nameOf(outer), kRemedy);
    }
    return dissolve(inner);
  }
  if (auto tensor = dyn_cast<NamedTensorOp>(op)) {
    const Destination* own = find(assignment, tensor.getName());
    if (own && own->mesh != home->mesh) {
      reject(op->getLoc(),
             "NamedTensor '{}' is nested in a NamedComputation '{}' which has a "
             "different mesh assignment. {}",
             tensor.getName(), nameOf(outer), kRemedy);
    }
  }
  if (op->getNumOperands() > 1) {
    reject(op->getLoc(),
           "a reduction across meshes cannot be inside the named computation '{}', "
           "which is on one mesh. Move it out.",
           nameOf(outer));
  }
  replaceAndErase(op, op->getOperands());
}

void mapComputation(NamedComputationOp computation, const Assignment& assignment) {
  const StringRef name = nameOf(computation);
  const Location location = computation.getLoc();
  const Destination* destination = find(assignment, name);
  if (!destination) {
    reject(location,
           "the named computation '{}' is not assigned to a mesh. Add it to the assignment.", name);
  }
  const StringAttr mesh =
      checkedMesh(computation, destination->mesh, fmt::format("the named computation '{}'", name));
  OpBuilder builder(computation);
  const auto operands = llvm::map_to_vector(computation.getInputs(), [&](Value input) {
    return assign(builder, location, input, onMesh(input.getType(), mesh), name);
  });
  FragmentOp fragment =
      emptyFragment(builder, location, mesh, operands, computation.getResultTypes(), "");
  fragment->setDiscardableAttrs(computation->getDiscardableAttrDictionary());
  fragment.setOriginAttr(builder.getArrayAttr(computation.getOrigin()));
  fragment.setStageId(destination->stage);
  fragment.getRegion().takeBody(computation.getRegion());
  replaceAndErase(computation, llvm::map_to_vector(fragment.getOutputs(), [&](Value output) {
                    return unassign(builder, location, output, name);
                  }));
}

void mapTensor(NamedTensorOp tensor, const Assignment& assignment) {
  Value value = tensor.getTensor();
  if (const Destination* destination = find(assignment, tensor.getName())) {
    const Type type = typeAt(*destination, value.getType(), tensor,
                             fmt::format("the named tensor '{}'", tensor.getName()));
    OpBuilder builder(tensor);
    value = assign(builder, tensor.getLoc(), value, type, tensor.getName());
    value = unassign(builder, tensor.getLoc(), value, tensor.getName());
  }
  replaceAndErase(tensor, value);
}

}  // namespace

void insertNamelessCloneOfNegligibleOps(ModuleOp module) {
  module.walk([](NamedComputationOp computation) {
    OpBuilder builder(computation.getContext());
    builder.setInsertionPointAfter(computation);
    const auto isComputed = [](OpOperand& use) {
      return !isa<mlir::func::ReturnOp>(use.getOwner());
    };
    for (auto [result, returned] : llvm::zip(
             computation.getOutputs(), computation.getRegion().front().back().getOperands())) {
      Operation* producer = returned.getDefiningOp();
      if (producer && isNegligible(producer))
        result.replaceUsesWithIf(builder.clone(*producer)->getResult(0), isComputed);
    }
  });
}

void inlineNestedUserExposedOps(ModuleOp module, Entries assignment) {
  const Assignment parsed = parseAssignment(assignment, module.getLoc());
  module.walk<mlir::WalkOrder::PreOrder>([&](NamedComputationOp outer) {
    outer.getRegion().walk([&](Operation* op) {
      if (isa<NamedComputationOp, NamedTensorOp, BroadcastOp, ReduceOp>(op))
        inlineNested(op, outer, parsed);
    });
    return mlir::WalkResult::skip();
  });
}

void validateNamedOpsInMpmdFunc(ModuleOp module, bool is_fatal) {
  Errors errors(-1);
  module.walk([&](Operation* op) {
    if (!isa<NamedComputationOp, NamedTensorOp>(op)) return;
    Operation* parent = op->getParentOp();
    if (isa<FuncOp>(parent) ? topologyOf(parent) != nullptr : !isMeshless(parent)) return;
    errors.add(op->getLoc(), [&] {
      return fmt::format(
          "Named {} can only be nested in mpmd functions or mpmd ops. Move it out of "
          "the `{}`; a Python loop or mpmd.for can hold one.",
          isa<NamedTensorOp>(op) ? "tensors" : "computations", parent->getName().getStringRef());
    });
  });
  if (is_fatal) errors.rejectIfAny();
}

void mapNamedOpsToMpmdOps(ModuleOp module, Entries assignment) {
  const Assignment parsed = parseAssignment(assignment, module.getLoc());
  for (FuncOp function : mpmdFunctions(module)) {
    for (Operation* op : placeableOps(function.front())) {
      if (auto computation = dyn_cast<NamedComputationOp>(op)) {
        mapComputation(computation, parsed);
      } else if (auto tensor = dyn_cast<NamedTensorOp>(op)) {
        mapTensor(tensor, parsed);
      }
    }
  }
}

}  // namespace tpusim::mpmd
