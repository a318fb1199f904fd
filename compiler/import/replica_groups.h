// From JAX 0.12 on, a collective names axes of a mesh instead of listing the devices that take
// part. Over the mesh ["a"=2, "b"=2], the axes ["a"] stand for the groups [[0, 2], [1, 3]].
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Gives every such collective its table of groups, which is the only form that later passes read.
void listReplicaGroups(ModuleOp module);

}  // namespace tpusim::compiler
