// Sets of meshes. Each mesh in a set carries its *origins*, which say why it is there, for error
// messages and explanations.
#pragma once

#include "compiler/mpmd/edit.h"

namespace tpusim::mpmd {

/// Null means "nothing known": no mesh for a use set, and every mesh for a source set.
using MeshSet = MeshesWithOriginsAttr;

/// The origins that inference itself gives. Any other origin is a name that the user chose.
constexpr llvm::StringLiteral kUserInput = "user_in";
constexpr llvm::StringLiteral kUserOutput = "user_out";
constexpr llvm::StringLiteral kConstrainedInput = "io_constraint_in";
constexpr llvm::StringLiteral kConstrainedOutput = "io_constraint_out";
constexpr llvm::StringLiteral kInferredInput = "inferred_in";
constexpr llvm::StringLiteral kInferredOutput = "inferred_out";
constexpr llvm::StringLiteral kUnused = "inferred_unused";
constexpr llvm::StringLiteral kUnusedCalleeInput = "inferred_unused_callee_in";
constexpr llvm::StringLiteral kUnusedCalleeOutput = "inferred_unused_callee_out";
constexpr llvm::StringLiteral kTransferred = "transfer";
constexpr llvm::StringLiteral kBroadcastOperand = "broadcast";
constexpr llvm::StringLiteral kReduceOperand = "reduce";

/// `origin` may be empty.
MeshSet singleton(StringAttr mesh, StringRef origin);
/// Union and intersection. Both keep the order of their first operand.
MeshSet unite(MeshSet a, MeshSet b);
MeshSet intersect(MeshSet a, MeshSet b);
/// Adds to `set` each mesh of `more` that it lacks, with this origin.
MeshSet extend(MeshSet set, MeshSet more, StringRef origin);

/// Whether the set is known to be empty. A null set is unknown, and not empty.
inline bool isEmpty(MeshSet set) { return set && set.getMeshes().empty(); }
/// The entry of a mesh in the set, or null.
MeshWithOriginsAttr entryOf(MeshSet set, StringAttr mesh);
/// The names of the meshes, in alphabetical order.
SmallVector<StringAttr> namesOf(MeshSet set);
void sortByName(SmallVector<StringAttr>& meshes);
/// The mesh to take when any would do, or null if there is none.
StringAttr pick(MeshSet set);

/// Such as "{m1,m2}", or "{m1[f],m2[g,h]}".
std::string describe(MeshSet set, bool with_origins = false);

}  // namespace tpusim::mpmd
