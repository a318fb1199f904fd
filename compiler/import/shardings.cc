#include "compiler/import/shardings.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"

namespace tpusim::compiler {
namespace {

constexpr llvm::StringLiteral kMeshAttr = "tpu.mesh";
constexpr llvm::StringLiteral kShardingAttr = "tpu.sharding";

sdy::MeshAttr meshOf(Operation* user, sdy::ShardingAttr sharding) {
  if (const auto in_place = dyn_cast<sdy::MeshAttr>(sharding.getMesh())) return in_place;
  const auto name = dyn_cast<mlir::SymbolRefAttr>(sharding.getMesh());
  auto mesh = name ? mlir::SymbolTable::lookupNearestSymbolFrom<sdy::MeshOp>(user, name) : nullptr;
  if (!mesh) failAt(user, ErrorKind::kInput, "a sharding names no mesh");
  return mesh.getMesh();
}

/// `type` is that of one device's part. Without the attribute, each device has the whole.
plan::Port portOf(func::FuncOp main, mlir::Attribute attribute, Type type, const Shape& mesh) {
  const Shape part = arrayTypeOf(type, main).shape;
  plan::Port port{part, plan::Sharding(part.size())};
  const auto list = llvm::dyn_cast_or_null<mlir::ArrayAttr>(attribute);
  if (!list) return port;
  const auto isAxis = [&](int64_t axis) { return axis >= 0 && axis < std::ssize(mesh); };
  for (const auto [dimension, entry] : llvm::enumerate(list)) {
    const auto axes = dyn_cast<mlir::DenseI64ArrayAttr>(entry);
    if (!axes || list.size() != part.size() || !llvm::all_of(axes.asArrayRef(), isAxis))
      failAt(main, ErrorKind::kInput,
             "a tpu.sharding must list axes of the mesh for each dimension");
    for (const int64_t axis : axes.asArrayRef()) {
      port.sharding[dimension].push_back(static_cast<int>(axis));
      port.shape[dimension] *= mesh[axis];
    }
  }
  return port;
}

}  // namespace

mlir::ArrayAttr ShardingTracker::axesOf(sdy::ManualComputationOp map, sdy::ShardingAttr sharding) {
  const sdy::MeshAttr mesh = meshOf(map, sharding);
  if ((mesh_ && mesh != mesh_) || !mesh.getDeviceIds().empty() ||
      map.getManualAxes().getAxes().size() != mesh.getAxes().size()) {
    unsupported(map, "a module whose `shard_map`s are not all over the whole of one mesh");
  }
  mesh_ = mesh;
  mlir::Builder builder(map);
  SmallVector<mlir::Attribute> dimensions;
  for (const sdy::DimShardingAttr dimension : sharding.getDims()) {
    SmallVector<int64_t> numbers;
    for (const sdy::AxisRefAttr axis : dimension.getAxes()) {
      const auto* found = llvm::find_if(
          mesh.getAxes(), [&](sdy::MeshAxisAttr own) { return own.getName() == axis.getName(); });
      if (found == mesh.getAxes().end() || axis.getSize() != 0)
        failAt(map, ErrorKind::kInput, "a sharding must name whole axes of its mesh");
      numbers.push_back(found - mesh.getAxes().begin());
    }
    dimensions.push_back(builder.getDenseI64ArrayAttr(numbers));
  }
  return builder.getArrayAttr(dimensions);
}

void ShardingTracker::enter(sdy::ManualComputationOp map, ValueRange operands) {
  const ArrayRef<sdy::ShardingAttr> wanted = map.getInShardings().getShardings();
  mlir::Block& body = map.getBody().front();
  if (wanted.size() != operands.size() || body.getNumArguments() != operands.size())
    failAt(map, ErrorKind::kInput, "it needs a sharding and an argument for each operand");
  for (size_t i = 0; i < operands.size(); ++i) {
    Value operand = operands[i];
    const mlir::ArrayAttr axes = axesOf(map, wanted[i]);
    const auto [known, is_new] = shardings_.try_emplace(operand, axes);
    if (is_new ? !llvm::isa<mlir::BlockArgument>(operand) : known->second != axes)
      unsupported(map, "an array that changes its sharding between kernels");
    operand.setType(body.getArgument(i).getType());
  }
}

void ShardingTracker::leave(sdy::ManualComputationOp map, ValueRange results) {
  const ArrayRef<sdy::ShardingAttr> given = map.getOutShardings().getShardings();
  if (given.size() != results.size())
    failAt(map, ErrorKind::kInput, "it needs a sharding for each result");
  for (const auto [result, sharding] : llvm::zip(results, given)) {
    const mlir::ArrayAttr axes = axesOf(map, sharding);
    if (shardings_.try_emplace(result, axes).first->second != axes)
      unsupported(map, "an array that changes its sharding between kernels");
  }
}

void ShardingTracker::record(func::FuncOp main, ValueRange results) const {
  if (!mesh_) return;
  mlir::Builder builder(main);
  main.setType(builder.getFunctionType(main.front().getArgumentTypes(), results.getTypes()));
  main->setAttr(kMeshAttr,
                builder.getDenseI64ArrayAttr(llvm::map_to_vector(
                    mesh_.getAxes(), [](sdy::MeshAxisAttr axis) { return axis.getSize(); })));
  for (const mlir::BlockArgument argument : main.getArguments()) {
    if (const mlir::ArrayAttr axes = shardings_.lookup(argument))
      main.setArgAttr(argument.getArgNumber(), kShardingAttr, axes);
  }
  for (const auto [i, result] : llvm::enumerate(results)) {
    if (const mlir::ArrayAttr axes = shardings_.lookup(result))
      main.setResultAttr(i, kShardingAttr, axes);
  }
}

void readShardings(func::FuncOp main, plan::Plan& plan) {
  Shape mesh;
  if (const auto sizes = main->getAttrOfType<mlir::DenseI64ArrayAttr>(kMeshAttr))
    mesh.assign(sizes.asArrayRef().begin(), sizes.asArrayRef().end());
  double devices = 1;
  for (const int64_t size : mesh) devices *= size > 0 ? static_cast<double>(size) : 0;
  if (devices < 1 || devices > INT32_MAX) failAt(main, ErrorKind::kInput, "its mesh is impossible");
  plan.meshes = {{.shape = mesh}};
  for (const auto [i, type] : llvm::enumerate(main.getArgumentTypes()))
    plan.inputs.push_back(portOf(main, main.getArgAttr(i, kShardingAttr), type, mesh));
  for (const auto [i, type] : llvm::enumerate(main.getResultTypes()))
    plan.outputs.push_back(portOf(main, main.getResultAttr(i, kShardingAttr), type, mesh));
}

}  // namespace tpusim::compiler
