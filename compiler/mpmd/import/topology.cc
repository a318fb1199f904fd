// Copies the topology of `@main` to the functions that it calls, and declares its meshes for the
// shardings.
#include <mlir/IR/AttrTypeSubElements.h>

#include "compiler/import/replica_groups.h"
#include "compiler/mpmd/steps.h"
#include "isa/limits.h"

namespace tpusim::mpmd {
namespace {

constexpr llvm::StringLiteral kEmptyMesh = "empty_mesh";

FuncOp mainOf(ModuleOp module) {
  auto main = module.lookupSymbol<FuncOp>("main");
  if (!main || main.isExternal()) reject(module.getLoc(), "an MPMD program needs a function @main");
  if (!topologyOf(main)) {
    reject(main.getLoc(),
           "@main has no topology. Give it that attribute, or list \"meshes\" in an "
           "MPMD config file.");
  }
  for (const NamedMeshAttr mesh : topologyOf(main).getMeshes()) {
    int64_t devices = 1;
    for (const sdy::MeshAxisAttr axis : mesh.getMesh().getAxes()) {
      if (axis.getSize() < 1 || axis.getSize() > limits::kChips / devices) {
        reject(main.getLoc(), "the mesh \"{}\" must have from 1 to {} devices.", mesh.getName(),
               limits::kChips);
      }
      devices *= axis.getSize();
    }
  }
  return main;
}

SmallVector<StringRef> axesOf(sdy::ShardingAttr sharding) {
  SmallVector<StringRef> names;
  const auto add = [&](ArrayRef<sdy::AxisRefAttr> axes) {
    for (const sdy::AxisRefAttr axis : axes) names.push_back(axis.getName());
  };
  for (const sdy::DimShardingAttr dim : sharding.getDims()) add(dim.getAxes());
  add(sharding.getReplicated());
  add(sharding.getUnreduced());
  return names;
}

StringAttr meshWithAxes(FuncOp main, ArrayRef<StringRef> names) {
  for (const NamedMeshAttr mesh : topologyOf(main).getMeshes()) {
    const auto own = llvm::map_to_vector(mesh.getMesh().getAxes(),
                                         [](sdy::MeshAxisAttr axis) { return axis.getName(); });
    if (llvm::all_of(names, [&](StringRef name) { return llvm::is_contained(own, name); }))
      return mesh.getName();
  }
  reject(main.getLoc(),
         "a sharding uses the axes {}, and no mesh of the topology has them all. "
         "Rename the axes of one or the other.",
         llvm::join(names, ", "));
}

}  // namespace

void copyTopologyFromMain(ModuleOp module) {
  const FuncOp main = mainOf(module);
  const CallGraph graph(module);
  graph.checkSignatures();
  for (FuncOp function : graph.bottomUp()) {
    if (graph.callsOf(function).empty()) continue;
    function->setAttr(kTopologyAttr, topologyOf(main));
    function.setPrivate();
  }
}

void generateSdyMeshesFromTopology(ModuleOp module) {
  const FuncOp main = mainOf(module);
  mlir::MLIRContext* context = module.getContext();
  compiler::listReplicaGroups(module);  // They name the meshes that are erased below.
  // Meshes without axes stand for "replicated" or "one device", on whichever mesh.
  DenseSet<mlir::Attribute> kept;
  for (sdy::MeshOp mesh : llvm::make_early_inc_range(module.getOps<sdy::MeshOp>())) {
    if (mesh.getMesh().getAxes().empty()) {
      kept.insert(mlir::FlatSymbolRefAttr::get(mesh));
    } else {
      mesh.erase();
    }
  }
  SmallVector<NamedMeshAttr> meshes(topologyOf(main).getMeshes());
  const auto empty = NamedMeshAttr::get(context, StringAttr::get(context, kEmptyMesh),
                                        sdy::MeshAttr::get(context, {}, {}));
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](sdy::ShardingAttr sharding) -> mlir::Attribute {
    if (kept.contains(sharding.getMesh())) return sharding;
    const SmallVector<StringRef> axes = axesOf(sharding);
    if (axes.empty() && !llvm::is_contained(meshes, empty)) meshes.push_back(empty);
    const StringAttr name = axes.empty() ? empty.getName() : meshWithAxes(main, axes);
    return sdy::ShardingAttr::get(context, mlir::FlatSymbolRefAttr::get(name), sharding.getDims(),
                                  sharding.getReplicated(), sharding.getUnreduced());
  });
  replacer.recursivelyReplaceElementsIn(module, true, false, true);

  OpBuilder builder(module.getBodyRegion());
  for (const NamedMeshAttr mesh : meshes) {
    Operation* taken = module.lookupSymbol(mesh.getName());
    if (!taken) {
      sdy::MeshOp::create(builder, main->getLoc(), mesh.getName(), mesh.getMesh());
    } else if (!isa<sdy::MeshOp>(taken)) {
      reject(taken->getLoc(), "a mesh is also called \"{}\". Rename it.", mesh.getName());
    }
  }
  for (const FuncOp function : mpmdFunctions(module))
    function->setAttr(kTopologyAttr, TopologyAttr::get(context, meshes));
}

}  // namespace tpusim::mpmd
