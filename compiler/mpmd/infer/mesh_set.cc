#include "compiler/mpmd/infer/mesh_set.h"

namespace tpusim::mpmd {
namespace {

/// A value deep in a model descends from every name before it. Keeping them all would make the
/// analysis quadratic, and no message needs them.
constexpr size_t kMostOrigins = 4;

MeshWithOriginsAttr combine(MeshWithOriginsAttr a, MeshWithOriginsAttr b) {
  if (a == b) return a;
  SmallVector<OriginAttr> origins(a.getOrigins());
  for (const OriginAttr origin : b.getOrigins()) {
    if (origins.size() < kMostOrigins && !llvm::is_contained(origins, origin))
      origins.push_back(origin);
  }
  return MeshWithOriginsAttr::get(a.getContext(), a.getMesh(), origins);
}

ArrayRef<MeshWithOriginsAttr> entriesOf(MeshSet set) {
  return set ? set.getMeshes() : ArrayRef<MeshWithOriginsAttr>();
}

}  // namespace

MeshSet singleton(StringAttr mesh, StringRef origin) {
  mlir::MLIRContext* context = mesh.getContext();
  SmallVector<OriginAttr> origins;
  if (!origin.empty()) origins.push_back(OriginAttr::get(context, origin));
  return MeshSet::get(context, MeshWithOriginsAttr::get(context, mesh, origins));
}

MeshWithOriginsAttr entryOf(MeshSet set, StringAttr mesh) {
  for (const MeshWithOriginsAttr entry : entriesOf(set)) {
    if (entry.getMesh() == mesh) return entry;
  }
  return nullptr;
}

MeshSet unite(MeshSet a, MeshSet b) {
  if (!a || !b || a == b) return a ? a : b;
  SmallVector<MeshWithOriginsAttr> entries;
  for (const MeshWithOriginsAttr entry : a.getMeshes()) {
    const MeshWithOriginsAttr other = entryOf(b, entry.getMesh());
    entries.push_back(other ? combine(entry, other) : entry);
  }
  for (const MeshWithOriginsAttr entry : b.getMeshes()) {
    if (!entryOf(a, entry.getMesh())) entries.push_back(entry);
  }
  return MeshSet::get(a.getContext(), entries);
}

MeshSet intersect(MeshSet a, MeshSet b) {
  if (!a || !b || a == b) return a ? a : b;
  SmallVector<MeshWithOriginsAttr> entries;
  for (const MeshWithOriginsAttr entry : a.getMeshes()) {
    if (const MeshWithOriginsAttr other = entryOf(b, entry.getMesh()))
      entries.push_back(combine(entry, other));
  }
  return MeshSet::get(a.getContext(), entries);
}

MeshSet extend(MeshSet set, MeshSet more, StringRef origin) {
  for (const MeshWithOriginsAttr entry : entriesOf(more)) {
    if (!entryOf(set, entry.getMesh())) set = unite(set, singleton(entry.getMesh(), origin));
  }
  return set;
}

void sortByName(SmallVector<StringAttr>& meshes) {
  llvm::sort(meshes, [](StringAttr a, StringAttr b) { return a.getValue() < b.getValue(); });
  meshes.erase(llvm::unique(meshes), meshes.end());
}

SmallVector<StringAttr> namesOf(MeshSet set) {
  SmallVector<StringAttr> names;
  for (const MeshWithOriginsAttr entry : entriesOf(set)) names.push_back(entry.getMesh());
  sortByName(names);
  return names;
}

StringAttr pick(MeshSet set) { return entriesOf(set).empty() ? nullptr : namesOf(set).front(); }

std::string describe(MeshSet set, bool with_origins) {
  std::vector<std::string> parts;
  for (const StringAttr mesh : namesOf(set)) {
    const auto labels = llvm::map_range(entryOf(set, mesh).getOrigins(),
                                        [](OriginAttr origin) { return origin.getLabel(); });
    const bool is_bare = !with_origins || labels.empty();
    parts.push_back(is_bare ? mesh.str() : fmt::format("{}[{}]", mesh, llvm::join(labels, ",")));
  }
  return "{" + llvm::join(parts, ",") + "}";
}

}  // namespace tpusim::mpmd
