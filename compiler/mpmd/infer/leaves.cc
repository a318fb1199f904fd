// Chooses a mesh for each *leaf*: a value that no later operation wants on any particular mesh,
// such as an unplaced output. Once every leaf has an assign, the use sets reach every operation.
#include "compiler/mpmd/import/options.h"
#include "compiler/mpmd/infer/analysis.h"

namespace tpusim::mpmd {
namespace {

class LeafAssigner {
 public:
  LeafAssigner(ModuleOp module, bool infers_transfers, int error_limit)
      : analysis_(module), errors_(error_limit), infers_transfers_(infers_transfers) {
    for (FuncOp function : mpmdFunctions(module)) {
      for (Operation* op : placeableOps(function.front())) visit(op);
      if (function.isPublic()) {
        visitEntry(function);
      } else {
        visitCallee(function);
      }
    }
    errors_.rejectIfAny();
    analysis_.uses.clear();
    for (const auto& [argument, meshes] : unused_inputs_)
      analysis_.uses.setArgument(argument, meshes);
    for (const auto& [callee, index, meshes] : unused_outputs_)
      analysis_.uses.setResult(callee, index, meshes);
    analysis_.uses.save();
  }

 private:
  /// Prefers a mesh on which the value is used anyway, and otherwise one on which it is available
  /// without a transfer.
  StringAttr choose(MeshSet src, MeshSet use, Operation* op,
                    llvm::function_ref<std::string()> error) {
    if (isEmpty(src) && !infers_transfers_) errors_.add(op->getLoc(), error);
    for (const MeshSet set : {intersect(src, use), src, use}) {
      if (const StringAttr mesh = pick(set)) return mesh;
    }
    return defaultMesh(op);
  }

  StringAttr choose(MeshSet src, MeshSet use, Operation* op) {
    return choose(src, use, op, [] {
      return "src_set must not be empty for this op. Put its operands on one mesh, or turn on "
             "infer-transfers.";
    });
  }

  static Value place(OpBuilder& builder, Operation* op, Value value, StringAttr mesh,
                     StringRef origin) {
    return assign(builder, op->getLoc(), value, onMesh(value.getType(), mesh), origin);
  }

  void visit(Operation* op) {
    if (!isMeshless(op) && !isa<BroadcastOp, ReduceOp>(op)) return;
    OpBuilder builder(op);
    if (!isMeshless(op)) {
      for (OpOperand& operand : op->getOpOperands()) {
        const StringAttr mesh = choose(analysis_.srcOf(operand.get()), analysis_.uses.of(op), op);
        const StringRef origin = isa<ReduceOp>(op) ? kReduceOperand : kBroadcastOperand;
        operand.set(
            unassign(builder, op->getLoc(), place(builder, op, operand.get(), mesh, origin)));
      }
    }
    const auto tensors = llvm::filter_to_vector(ValueRange(op->getResults()), isPlainTensor);
    if (tensors.empty()) return wrapEffect(op);
    if (llvm::any_of(tensors, [](Value value) { return !value.use_empty(); })) return;
    builder.setInsertionPointAfter(op);
    place(builder, op, tensors.front(), choose(analysis_.sources.of(op), nullptr, op), kUnused);
  }

  /// An operation without a tensor result cannot be assigned, so it is wrapped in a fragment at
  /// once. An annotation is copied to every mesh that has its operands. An operation that returns a
  /// token has an effect, and must run only once.
  void wrapEffect(Operation* op) {
    const MeshSet src = analysis_.sources.of(op);
    SmallVector<StringAttr> meshes = namesOf(src);
    if (meshes.empty() || op->getNumResults() > 0) meshes = {choose(src, nullptr, op)};
    OpBuilder builder(op);
    for (const StringAttr mesh : meshes)
      op->replaceAllUsesWith(wrapInFragment(builder, op, mesh, "infer_mesh_wrap_resultless_ops"));
    op->erase();
  }

  void visitEntry(FuncOp function) {
    for (BlockArgument input : function.getArguments()) {
      if (input.use_empty()) input.setType(onMesh(input.getType(), defaultMesh(function)));
    }
    Operation* end = returnOf(function);
    OpBuilder builder(end);
    for (OpOperand& output : end->getOpOperands()) {
      const Value value = output.get();
      if (!isPlainTensor(value)) continue;
      const StringAttr mesh = choose(analysis_.srcOf(value), analysis_.useOf(value), end, [&] {
        return fmt::format(
            "Func output {} has no mesh to be assigned to. Put what it is made from "
            "on one mesh, or turn on infer-transfers.",
            output.getOperandNumber());
      });
      output.set(place(builder, end, value, mesh, kInferredOutput));
    }
    refreshType(function);
  }

  void visitCallee(FuncOp callee) {
    const auto error = [&](StringRef kind, unsigned index) {
      return fmt::format(
          "Callee @{} unused {} {} has no mesh to be assigned to. Remove it, or turn "
          "on infer-transfers.",
          callee.getName(), kind, index);
    };
    for (const BlockArgument input : callee.getArguments()) {
      if (!isPlainTensor(input) || !input.use_empty()) continue;
      const StringAttr mesh = choose(analysis_.srcOf(input), nullptr, callee,
                                     [&] { return error("input", input.getArgNumber()); });
      unused_inputs_.emplace_back(input, singleton(mesh, kUnusedCalleeInput));
    }
    for (OpOperand& output : returnOf(callee)->getOpOperands()) {
      const unsigned index = output.getOperandNumber();
      const auto isUsed = [&](CallOp call) {
        return index < call.getNumResults() && !call.getResult(index).use_empty();
      };
      if (!isPlainTensor(output.get()) || llvm::any_of(analysis_.graph.callsOf(callee), isUsed))
        continue;
      const StringAttr mesh = choose(analysis_.srcOf(output.get()), analysis_.useOf(output.get()),
                                     callee, [&] { return error("output", index); });
      unused_outputs_.emplace_back(callee, index, singleton(mesh, kUnusedCalleeOutput));
    }
  }

  Analysis analysis_;
  Errors errors_;
  bool infers_transfers_;
  SmallVector<std::pair<BlockArgument, MeshSet>> unused_inputs_;
  SmallVector<std::tuple<FuncOp, unsigned, MeshSet>> unused_outputs_;
};

/// A mesh that suits both an input and an output, or null if there is none.
StringAttr commonMesh(const Analysis& analysis, BlockArgument input, Value output,
                      FuncOp function) {
  const MeshSet wanted = meshOf(input) ? singleton(meshOf(input), "") : analysis.useOf(input);
  if (meshOf(output)) return pick(intersect(wanted, singleton(meshOf(output), "")));
  if (const MeshSet use = analysis.useOf(output); use && pick(intersect(wanted, use)))
    return pick(intersect(wanted, use));
  const MeshSet possible = intersect(wanted, analysis.srcOf(output));
  return possible ? pick(possible) : defaultMesh(function);
}

}  // namespace

void assignMeshFuncLeaves(ModuleOp module, bool infers_transfers, int error_limit) {
  const LeafAssigner assigner(module, infers_transfers, error_limit);
}

void assignUsingInputOutputConstraints(ModuleOp module, Entries constraints, bool is_verbose) {
  const Analysis analysis(module);
  for (FuncOp function : entryFunctions(module)) {
    for (const auto [from, to] : parseConstraints(constraints, function)) {
      const BlockArgument input = function.getArgument(from);
      OpOperand& output = returnOf(function)->getOpOperand(to);
      const StringAttr mesh = commonMesh(analysis, input, output.get(), function);
      if (is_verbose) {
        mlir::emitRemark(
            function.getLoc(),
            fmt::format("input {} and output {} {}", from, to,
                        mesh ? "go on " + mesh.str()
                             : "have no mesh in common, so the output will be transferred"));
      }
      if (!mesh) continue;
      OpBuilder builder(function.getBody());
      if (isPlainTensor(input))
        pinArgument(builder, input, onMesh(input.getType(), mesh), kConstrainedInput);
      builder.setInsertionPoint(output.getOwner());
      output.set(assign(builder, output.getOwner()->getLoc(), output.get(),
                        onMesh(output.get().getType(), mesh), kConstrainedOutput));
    }
    refreshType(function);
  }
}

}  // namespace tpusim::mpmd
