#include "compiler/program/partition/mesh.h"

#include "compiler/program/ir/attribute_names.h"
#include "isa/limits.h"

namespace tpusim::program {

Mesh::Mesh(sdy::MeshAttr named, StringRef name) : factors_{.name = name.str()} {
  if (!named) return;
  for (const sdy::MeshAxisAttr axis : named.getAxes()) {
    if (axis.getSize() > limits::kChips / factors_.devices())
      badInput("a mesh may have at most {} devices", limits::kChips);
    for (int64_t rest = axis.getSize(), prime = 2; rest > 1;) {
      if (rest % prime != 0) {
        ++prime;
        continue;
      }
      rest /= prime;
      factors_.shape.push_back(prime);
      owners_.push_back(axis);
    }
  }
}

std::optional<Axes> Mesh::axesOf(sdy::AxisRefAttr axis) const {
  Axes axes;
  int64_t before = 1;
  for (const auto [number, owner] : llvm::enumerate(owners_)) {
    if (owner.getName() != axis.getName()) continue;
    if (axis.getSize() == 0 ||
        (before >= axis.getPreSize() && before < axis.getPreSize() * axis.getSize()))
      axes.push_back(static_cast<int>(number));
    before *= factors_.shape[number];
  }
  return axis.getSize() == 0 || partsOf(axes) == axis.getSize() ? std::optional(axes)
                                                                : std::nullopt;
}

SmallVector<sdy::AxisRefAttr> Mesh::namesOf(const Axes& axes) const {
  llvm::SetVector<sdy::AxisRefAttr> names;
  for (const int axis : axes)
    names.insert(sdy::AxisRefAttr::get(owners_[axis].getContext(), owners_[axis].getName(), 1, 0));
  return llvm::to_vector(names);
}

mlir::DenseIntElementsAttr Mesh::groupsAlong(const Axes& axes, mlir::MLIRContext* context) const {
  Axes order;
  for (int axis = 0; axis < std::ssize(owners_); ++axis) {
    if (!llvm::is_contained(axes, axis)) order.push_back(axis);
  }
  llvm::append_range(order, axes);
  Sizes devices(factors_.devices());
  for (int device = 0; device < factors_.devices(); ++device)
    devices[plan::partAt(factors_, order, device)] = device;
  const auto type = RankedTensorType::get({factors_.devices() / partsOf(axes), partsOf(axes)},
                                          mlir::IntegerType::get(context, 64));
  return mlir::DenseIntElementsAttr::get(type, devices);
}

SmallVector<int32_t> Mesh::offsetsAlong(const Axes& axes, int64_t size) const {
  return llvm::map_to_vector(llvm::seq(factors_.devices()), [&](int device) {
    return static_cast<int32_t>(plan::partAt(factors_, axes, device) * size);
  });
}

mlir::ArrayAttr attributeOf(const Sharding& sharding, mlir::MLIRContext* context) {
  return mlir::ArrayAttr::get(
      context, llvm::map_to_vector(sharding, [&](const Axes& axes) -> mlir::Attribute {
        return mlir::DenseI32ArrayAttr::get(context, axes);
      }));
}

Sharding shardingIn(mlir::Attribute attribute, int64_t rank, const plan::Mesh& mesh) {
  Sharding sharding(rank);
  const auto list = llvm::dyn_cast_or_null<mlir::ArrayAttr>(attribute);
  if (!list) return sharding;
  const auto isAxis = [&](int axis) { return axis >= 0 && axis < std::ssize(mesh.shape); };
  for (const auto [axes, entry] : llvm::zip(sharding, list)) {
    const auto own = dyn_cast<mlir::DenseI32ArrayAttr>(entry);
    if (!own || !llvm::all_of(own.asArrayRef(), isAxis))
      badInput("a {} must list axes of its mesh", kShardingAttr.str());
    axes = own.asArrayRef().vec();
  }
  return sharding;
}

std::vector<plan::Mesh> meshesOf(ModuleOp module) {
  const auto shapes = module->getAttrOfType<mlir::ArrayAttr>(kMeshesAttr);
  if (!shapes || shapes.empty()) return {plan::Mesh()};
  std::vector<plan::Mesh> meshes;
  for (const mlir::Attribute entry : shapes) {
    const auto shape = dyn_cast<mlir::DenseI64ArrayAttr>(entry);
    plan::Mesh& mesh = meshes.emplace_back();
    for (const int64_t size : shape ? shape.asArrayRef() : ArrayRef<int64_t>()) {
      if (size < 1 || size > limits::kChips / mesh.devices())
        badInput("the module's {} are impossible", kMeshesAttr.str());
      mesh.shape.push_back(size);
    }
  }
  return meshes;
}

}  // namespace tpusim::program
