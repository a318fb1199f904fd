// A SparseCore kernel arrives as a function for each kind of subcore that takes part, each with a
// grid over its subcores. All the cores of a launch run one program, so the functions are joined:
//
//     func @kernel(%core, references...) with a grid of one axis, a step for each core
//       sparse_core, subcore = divmod(%core, cores of each SparseCore)
//       if subcore < vector subcores: the vector subcores' function
//       else:                         the scalar subcore's
//
// Peers are then named by that one number too, and a barrier becomes signals and waits.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Whether `op` is in a function for a subcore. That function may still be in its serialized form.
bool isInSubcoreFunction(Operation* op);

/// Leaves a module that has no such function as it is.
void joinSubcoreFunctions(ModuleOp mosaic);

}  // namespace tpusim::compiler
