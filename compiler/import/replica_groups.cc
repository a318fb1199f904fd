#include "compiler/import/replica_groups.h"

#include <mlir/IR/AttrTypeSubElements.h>

#include "compiler/common/diagnostics.h"
#include "compiler/dialect/sdy.h"
#include "compiler/dialect/stablehlo.h"
#include "isa/limits.h"
#include "isa/shape.h"

namespace tpusim::compiler {
namespace {

mlir::DenseIntElementsAttr tableOf(Operation* collective, stablehlo::MeshGroupsAttr groups) {
  const auto require = [&](bool holds) {
    if (!holds)
      failAt(collective, ErrorKind::kInput, "the groups of this collective do not fit their mesh");
  };
  auto declared =
      mlir::SymbolTable::lookupNearestSymbolFrom<sdy::MeshOp>(collective, groups.getMesh());
  require(declared != nullptr);
  const ArrayRef<sdy::MeshAxisAttr> axes = declared.getMesh().getAxes();
  if (!declared.getMesh().getDeviceIds().empty())
    unsupported(collective, "a collective over a mesh that reorders its devices");

  Shape sizes;
  int64_t devices = 1;
  for (const sdy::MeshAxisAttr axis : axes) {
    require(axis.getSize() > 0 && axis.getSize() <= limits::kChips / devices);
    devices *= sizes.emplace_back(axis.getSize());
  }

  // The table counts through the other axes, and then through the named ones in their order.
  SmallVector<size_t> order = llvm::to_vector(llvm::seq(axes.size()));
  int64_t members = 1;
  for (const mlir::Attribute element : groups.getAxes()) {
    const auto named = dyn_cast<stablehlo::AxisNameAttr>(element);
    require(named != nullptr);
    auto* found =
        llvm::find_if(order, [&](size_t axis) { return axes[axis].getName() == named.getName(); });
    require(found != order.end() && llvm::count(groups.getAxes(), named) == 1);
    members *= sizes[*found];
    std::rotate(found, found + 1, order.end());
  }
  Shape reordered;
  for (const size_t axis : order) reordered.push_back(sizes[axis]);
  SmallVector<int64_t> table;
  forEachIndex(reordered, [&](const Index& index) {
    Index device(index.size());
    for (const auto [axis, position] : llvm::zip(order, index)) device[axis] = position;
    table.push_back(flatten(device, sizes));
  });
  const Type i64 = mlir::IntegerType::get(collective->getContext(), 64);
  return mlir::DenseIntElementsAttr::get(
      mlir::RankedTensorType::get({devices / members, members}, i64), table);
}

}  // namespace

void listReplicaGroups(ModuleOp module) {
  module.walk([](Operation* op) {
    // Our dialect does not declare the collectives, so the generic form's `<{...}>` is a
    // dictionary.
    if (op->isRegistered()) return;
    mlir::AttrTypeReplacer replacer;
    replacer.addReplacement(
        [&](stablehlo::MeshGroupsAttr groups) -> mlir::Attribute { return tableOf(op, groups); });
    replacer.replaceElementsIn(op);
    if (const mlir::Attribute properties = op->getPropertiesAsAttribute())
      (void)op->setPropertiesFromAttribute(replacer.replace(properties), nullptr);
  });
}

}  // namespace tpusim::compiler
