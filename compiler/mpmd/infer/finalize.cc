// The end of inference: inputs get their meshes, and every assign, unassign, broadcast and reduce
// becomes transfers and fragments, or nothing.
#include "compiler/mpmd/import/transfers.h"
#include "compiler/mpmd/infer/analysis.h"
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

/// An input lives on the first mesh that wants it, and the others get a transfer.
Type typeOfInput(FuncOp function, BlockArgument input, const SetTable& uses) {
  MeshTensorType best;
  for (Operation* user : input.getUsers()) {
    auto wanted = dyn_cast<AssignOp>(user);
    if (!wanted) continue;
    const MeshTensorType type = wanted.getType();
    if (best && best.getMemoryKind() != type.getMemoryKind()) {
      reject(function.getLoc(),
             "Argument {} has different memory kinds assigned to it. {}Assign the input "
             "itself to a mesh and a memory kind.",
             input.getArgNumber(),
             best.getMemoryKind() && type.getMemoryKind()
                 ? ""
                 : "Found at least one user with undefined "
                   "memory kind and at least one user with a memory kind. ");
    }
    if (!best || type.getMesh().getValue() < best.getMesh().getValue()) best = type;
  }
  if (best) return best;
  const StringAttr mesh = pick(uses.ofArgument(input));
  return onMesh(input.getType(), mesh ? mesh : defaultMesh(function));
}

/// The mesh tensor behind an unassign, or null.
Value sourceOf(Value value) {
  auto cast = value.getDefiningOp<UnassignOp>();
  return cast ? cast.getTensor() : nullptr;
}

/// A fragment that combines tensors of one mesh.
Value combine(ReduceOp reduce, ArrayRef<Value> terms) {
  if (terms.size() == 1) return terms.front();
  OpBuilder builder(reduce);
  FragmentOp fragment = emptyFragment(builder, reduce.getLoc(), meshOf(terms.front()), terms,
                                      reduce.getType(), "infer_mesh_lower_reduce");
  builder.setInsertionPointToEnd(&fragment.getRegion().front());
  const StringAttr name = builder.getStringAttr(operationOf(reduce.getReduction()));
  Value total = fragment.getRegion().getArgument(0);
  for (const Value term : fragment.getRegion().getArguments().drop_front())
    total = builder.create(reduce.getLoc(), name, {total, term}, total.getType())->getResult(0);
  ReturnOp::create(builder, reduce.getLoc(), total);
  return fragment.getResult(0);
}

/// Each mesh combines its own terms, and sends one partial result to each mesh that wants the
/// total.
void lower(ReduceOp reduce, TransferBuilder& transfers) {
  std::map<StringRef, SmallVector<Value>> terms;
  for (const Value term : reduce.getTensors()) {
    if (!sourceOf(term)) return;
    terms[meshOf(sourceOf(term))].push_back(sourceOf(term));
  }
  std::map<StringRef, SmallVector<AssignOp>> users;
  for (Operation* user : reduce->getUsers()) {
    if (auto wanted = dyn_cast<AssignOp>(user)) users[meshOf(wanted)].push_back(wanted);
  }
  SmallVector<Value> partials;
  for (const auto& [mesh, own] : terms) partials.push_back(combine(reduce, own));
  for (const auto& [mesh, assigns] : users) {
    const Type type = onMesh(reduce.getType(), StringAttr::get(reduce.getContext(), mesh));
    const Value total = combine(reduce, llvm::map_to_vector(partials, [&](Value partial) {
                                  return transfers.obtain(partial, type, reduce);
                                }));
    OpBuilder builder(reduce);
    const Value plain = unassign(builder, reduce.getLoc(), total);
    for (AssignOp wanted : assigns) wanted.getTensorMutable().set(plain);
  }
}

void lowerCasts(Block& block, bool infers_transfers) {
  TransferBuilder transfers(block);
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
    transfers.pass(op);
    if (const auto reduce = dyn_cast<ReduceOp>(op)) lower(reduce, transfers);
    auto wanted = dyn_cast<AssignOp>(op);
    if (!wanted) continue;
    if (wanted->use_empty()) {
      wanted.erase();
      continue;
    }
    Value plain = wanted.getTensor();
    while (auto broadcast = plain.getDefiningOp<BroadcastOp>()) plain = broadcast.getTensor();
    const Value source = sourceOf(plain);
    if (source &&
        (infers_transfers || plain != wanted.getTensor() || isa<BlockArgument>(source) ||
         meshOf(source) == meshOf(wanted) || transfers.isAvailable(source, wanted.getType())))
      transfers.replace(wanted, source);
  }
}

}  // namespace

void finalize(ModuleOp module, bool infers_transfers) {
  Analysis analysis(module);
  Errors errors(-1);
  for (FuncOp function : mpmdFunctions(module)) {
    OpBuilder builder(function.getBody());
    for (const BlockArgument input : function.getArguments()) {
      if (function.isPublic() && isPlainTensor(input))
        pinArgument(builder, input, typeOfInput(function, input, analysis.uses));
    }
    refreshType(function);
    for (Block* block : placeableBlocks(function)) lowerCasts(*block, infers_transfers);
    for (Operation* op : reversed(placeableOps(function.front()))) {
      if (mlir::isOpTriviallyDead(op)) {
        op->erase();
      } else if (isa<AssignOp, UnassignOp, BroadcastOp, ReduceOp>(op)) {
        errors.add(op->getLoc(), [] {
          return "assigns, unassigns or broadcasts are not allowed after mesh inference. This "
                 "value "
                 "needs a transfer: name it and assign it to a mesh, or turn on infer-transfers.";
        });
      }
    }
  }
  errors.rejectIfAny();
  for (SetTable* table : {&analysis.uses, &analysis.sources}) {
    table->clear();
    table->save();
  }
}

}  // namespace tpusim::mpmd
