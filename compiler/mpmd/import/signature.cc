// Applies the meshes that the user asks for to a program's inputs and outputs.
#include "compiler/mpmd/import/options.h"

namespace tpusim::mpmd {
namespace {

constexpr llvm::StringLiteral kMemoryKindAttr = "mhlo.memory_kind";

/// JAX's own note of a memory kind moves from `attributes` into the type.
MeshTensorType takeType(Destination destination, Type tensor, mlir::DictionaryAttr& attributes,
                        FuncOp function, const std::string& subject) {
  mlir::NamedAttrList list(attributes);
  if (const auto kind = llvm::dyn_cast_if_present<StringAttr>(list.erase(kMemoryKindAttr))) {
    if (!destination.memory_kind.empty() && kind != destination.memory_kind) {
      reject(function.getLoc(),
             "{} is assigned to {} memory, but the program puts it in {} memory. "
             "Make the two agree.",
             subject, destination.memory_kind, kind);
    }
    destination.memory_kind = kind.str();
    attributes = list.getDictionary(function.getContext());
  }
  return typeAt(destination, tensor, function, subject);
}

/// Whether a value is already at its destination. This lets a config be applied again to the module
/// that was imported with it.
bool isAlreadyAt(Value value, const Destination& destination) {
  return meshOf(value) && meshOf(value) == destination.mesh;
}

void mapInputs(FuncOp function, Entries entries) {
  SmallVector<mlir::DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  OpBuilder builder(function.getBody());
  for (const auto& [index, destination] :
       parseIndexed(entries, function, "input", function.getNumArguments())) {
    const BlockArgument input = function.getArgument(index);
    if (isAlreadyAt(input, destination)) continue;
    const Type type = takeType(destination, input.getType(), attributes[index], function,
                               fmt::format("input {}", index));
    pinArgument(builder, input, type, "user_in");
  }
  function.setAllArgAttrs(attributes);
}

void mapOutputs(FuncOp function, Entries entries) {
  SmallVector<mlir::DictionaryAttr> attributes;
  function.getAllResultAttrs(attributes);
  OpBuilder builder(returnOf(function));
  for (const auto& [index, destination] :
       parseIndexed(entries, function, "output", function.getNumResults())) {
    OpOperand& output = returnOf(function)->getOpOperand(index);
    if (isAlreadyAt(output.get(), destination)) continue;
    const Type type = takeType(destination, output.get().getType(), attributes[index], function,
                               fmt::format("output {}", index));
    const auto name = function.getResultAttrOfType<StringAttr>(index, "jax.result_info");
    const Location location = mlir::NameLoc::get(
        name ? name : builder.getStringAttr(std::to_string(index)), output.getOwner()->getLoc());
    output.set(assign(builder, location, output.get(), type, "user_out"));
  }
  function.setAllResultAttrs(attributes);
}

}  // namespace

void mapInputOutputToMesh(ModuleOp module, Entries inputs, Entries outputs) {
  for (const FuncOp function : entryFunctions(module)) {
    mapInputs(function, inputs);
    mapOutputs(function, outputs);
    refreshType(function);
  }
}

void enforceInputOutputEquisharding(ModuleOp module, Entries constraints) {
  for (FuncOp function : entryFunctions(module)) {
    OpBuilder builder(returnOf(function));
    for (const auto [input, output] : parseConstraints(constraints, function)) {
      const Type wanted = function.getArgument(input).getType();
      OpOperand& result = returnOf(function)->getOpOperand(output);
      if (!isa<MeshTensorType>(wanted) || !meshOf(result.get()) ||
          withoutMesh(wanted) != withoutMesh(result.get().getType())) {
        reject(function.getLoc(),
               "input {} and output {} must be mesh tensors of one shape and "
               "element type to be sharded alike. Remove that constraint.",
               input, output);
      }
      if (result.get().getType() != wanted)
        result.set(TransferOp::create(builder, result.get().getLoc(), wanted, result.get()));
      if (const mlir::Attribute sharding = function.getArgAttr(input, kShardingAttr))
        function.setResultAttr(output, kShardingAttr, sharding);
    }
    refreshType(function);
  }
}

}  // namespace tpusim::mpmd
