#include "compiler/mpmd/import/options.h"

namespace tpusim::mpmd {

llvm::StringMap<Destination> parseAssignment(Entries entries, Location location) {
  llvm::StringMap<Destination> assignment;
  for (const StringRef entry : entries) {
    const auto [name, target] = entry.rsplit('@');
    const auto [place, memory_kind] = target.split('#');
    const auto [mesh, stage] = place.split('/');
    Destination destination{.mesh = mesh.str(), .memory_kind = memory_kind.str()};
    if (name.empty() || mesh.empty() ||
        (!stage.empty() && stage.getAsInteger(10, destination.stage.emplace()))) {
      reject(location,
             "cannot read the assignment '{}'. Write NAME@MESH, NAME@MESH/STAGE or "
             "NAME@MESH#MEMORY_KIND.",
             entry);
    }
    if (assignment.try_emplace(name, destination).first->second != destination)
      reject(location, "'{}' has two conflicting assignments. Remove one of them.", name);
  }
  return assignment;
}

std::map<unsigned, Destination> parseIndexed(Entries entries, FuncOp function, StringRef kind,
                                             unsigned count) {
  std::map<unsigned, Destination> indexed;
  for (const auto& [name, destination] : parseAssignment(entries, function.getLoc())) {
    unsigned index = 0;
    if (name.getAsInteger(10, index) || index >= count) {
      reject(function.getLoc(), "{} {} is assigned to a mesh, but @{} has {} {}s, numbered from 0.",
             kind, name, function.getName(), count, kind);
    }
    indexed[index] = destination;
  }
  return indexed;
}

SmallVector<std::pair<unsigned, unsigned>> parseConstraints(Entries entries, FuncOp function) {
  SmallVector<std::pair<unsigned, unsigned>> pairs;
  for (const StringRef entry : entries) {
    auto& [input, output] = pairs.emplace_back();
    const auto [left, right] = entry.split(':');
    if (left.getAsInteger(10, input) || right.getAsInteger(10, output) ||
        input >= function.getNumArguments() || output >= function.getNumResults()) {
      reject(function.getLoc(),
             "the constraint '{}' is not INPUT:OUTPUT for @{}, which has {} inputs "
             "and {} outputs, numbered from 0.",
             entry, function.getName(), function.getNumArguments(), function.getNumResults());
    }
  }
  return pairs;
}

MeshTensorType typeAt(const Destination& destination, Type tensor, Operation* op,
                      const std::string& subject) {
  mlir::MLIRContext* context = op->getContext();
  if (!isa<RankedTensorType>(tensor)) {
    reject(op->getLoc(), "{} is not a tensor, or already has a mesh. Remove its assignment.",
           subject);
  }
  const std::string& kind = destination.memory_kind;
  return MeshTensorType::get(context, checkedMesh(op, destination.mesh, subject),
                             cast<RankedTensorType>(tensor), {},
                             kind.empty() ? nullptr : StringAttr::get(context, kind));
}

}  // namespace tpusim::mpmd
