#include "compiler/mpmd/flatten/export.h"

#include "compiler/common/diagnostics.h"
#include "compiler/mpmd/edit.h"
#include "compiler/program/ir/attribute_names.h"

namespace tpusim::mpmd {
namespace {

std::string nameOf(FragmentOp fragment) {
  if (isInferred(fragment)) return "inferred";
  const auto names =
      llvm::map_range(fragment.getOrigin().getAsRange<UserOriginAttr>(), [](UserOriginAttr origin) {
        return origin.getName().str() +
               std::string(std::clamp<int64_t>(origin.getTransposes(), 0, 8), '\'');
      });
  const std::optional<int64_t> counter = counterOf(fragment);
  return llvm::join(llvm::to_vector(names), "+") + (counter ? fmt::format("#{}", *counter) : "");
}

class Exporter {
 public:
  explicit Exporter(ModuleOp module)
      : module_(module), main_(module.lookupSymbol<FuncOp>("main")), b_(module.getContext()) {}

  ImportedProgram run() && {
    SmallVector<mlir::Attribute> named_meshes;
    for (const NamedMeshAttr named : topologyOf(main_).getMeshes()) {
      meshes_[named.getName()] = std::ssize(program_.meshes);
      named_meshes.push_back(b_.getArrayAttr({named.getName(), named.getMesh()}));
      plan::Mesh& mesh = program_.meshes.emplace_back(plan::Mesh{named.getName().str()});
      for (const sdy::MeshAxisAttr axis : named.getMesh().getAxes())
        mesh.shape.push_back(axis.getSize());
    }
    module_->setAttr(program::kNamedMeshesAttr, b_.getArrayAttr(named_meshes));
    main_->removeAttr(kTopologyAttr);
    requireArrays(main_.getArguments(), main_);
    for (Operation& op : main_.front()) {
      if (isa<FragmentOp, TransferOp>(op)) requireArrays(op.getResults(), &op);
    }

    for (BlockArgument input : main_.getArguments()) {
      main_.setArgAttr(input.getArgNumber(), program::kMeshAttr, numberOfMesh(input, main_));
      if (const mlir::Attribute sharding = shardingOf(input))
        main_.setArgAttr(input.getArgNumber(), kShardingAttr, sharding);
    }
    for (Operation& op : llvm::make_early_inc_range(main_.front().without_terminator())) {
      if (!isa<FragmentOp, TransferOp>(op)) compiler::unsupportedOperation(&op);
      b_.setInsertionPoint(&op);
      mlir::OperationState state =
          isa<FragmentOp>(op) ? stateOf(cast<FragmentOp>(op)) : stateOf(cast<TransferOp>(op));
      state.addOperands(op.getOperands());
      state.addTypes(llvm::map_to_vector(op.getResultTypes(), withoutMesh));
      op.replaceAllUsesWith(b_.create(state));
      op.erase();
    }
    for (BlockArgument input : main_.getArguments()) input.setType(withoutMesh(input.getType()));
    main_.setType(
        b_.getFunctionType(main_.front().getArgumentTypes(), returnOf(main_)->getOperandTypes()));
    for (FuncOp other : llvm::make_early_inc_range(module_.getOps<FuncOp>())) {
      if (other != main_ && other.symbolKnownUseEmpty(module_)) other.erase();
    }

    llvm::raw_string_ostream stream(program_.text);
    module_.print(stream, mlir::OpPrintingFlags().enableDebugInfo().printGenericOpForm());
    return std::move(program_);
  }

 private:
  /// Inference puts every array on a mesh, and passes over values of any other type.
  static void requireArrays(mlir::ValueRange values, Operation* owner) {
    for (const Type type : values.getTypes()) {
      if (!isa<MeshTensorType>(type))
        compiler::unsupported(owner, fmt::format("values of type {}", compiler::textOf(type)));
    }
  }

  mlir::IntegerAttr numberOfMesh(Value value, Operation* user) {
    const StringAttr kind = cast<MeshTensorType>(value.getType()).getMemoryKind();
    if (kind && kind != "device")
      compiler::unsupported(user, fmt::format("arrays in {} memory", kind));
    return b_.getI64IntegerAttr(meshes_.lookup(meshOf(value)));
  }

  /// The sharding in a value's type or, for an output without one, the sharding that the function
  /// asks for. Null if neither is given.
  mlir::Attribute shardingOf(Value value) {
    if (const mlir::Attribute own = cast<MeshTensorType>(value.getType()).getSharding()) return own;
    for (OpOperand& use : value.getUses()) {
      if (use.getOwner() == returnOf(main_) && !isa<BlockArgument>(value))
        return main_.getResultAttr(use.getOperandNumber(), kShardingAttr);
    }
    return nullptr;
  }

  mlir::OperationState stateOf(TransferOp transfer) {
    mlir::OperationState state(transfer.getLoc(), "program.transfer");
    state.addAttribute("mesh", numberOfMesh(transfer, transfer));
    if (const mlir::Attribute sharding = shardingOf(transfer))
      state.addAttribute(kShardingAttr, sharding);
    return state;
  }

  mlir::OperationState stateOf(FragmentOp fragment) {
    mlir::OperationState state(fragment.getLoc(), "program.fragment");
    state.addAttribute("name", b_.getStringAttr(nameOf(fragment)));
    state.addAttribute("mesh", b_.getI64IntegerAttr(meshes_.at(fragment.getMeshNameAttr())));
    state.addAttribute("microbatch", b_.getI64IntegerAttr(counterOf(fragment).value_or(-1)));
    state.addAttribute("is_backward", b_.getBoolAttr(isBackward(fragment)));
    Operation* terminator = &fragment.getRegion().front().back();
    OpBuilder inside(terminator);
    SmallVector<Value> results(terminator->getOperands());
    for (const auto [result, output] : llvm::zip(results, fragment.getOutputs())) {
      if (const auto sharding = llvm::dyn_cast_or_null<sdy::ShardingAttr>(shardingOf(output)))
        result = sdy::ShardingConstraintOp::create(inside, fragment.getLoc(), result.getType(),
                                                   result, sharding);
    }
    stablehlo::ReturnOp::create(inside, fragment.getLoc(), results);
    terminator->erase();
    state.addRegion()->takeBody(fragment.getRegion());
    return state;
  }

  ModuleOp module_;
  FuncOp main_;
  OpBuilder b_;
  DenseMap<StringAttr, int64_t> meshes_;
  ImportedProgram program_;
};

}  // namespace

ImportedProgram exportProgram(ModuleOp module) { return Exporter(module).run(); }

}  // namespace tpusim::mpmd
