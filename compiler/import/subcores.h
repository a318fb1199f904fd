// A SparseCore kernel arrives as a function for each kind of core that takes part, each with a grid
// over its cores. All the cores of a launch run one program, so the functions are joined:
//
//     func @kernel(%core, references...) with a grid of one axis, a step for each core
//       if a TensorCore takes part and %core is 0: the TensorCore's function
//       sparse_core, subcore = divmod(%core - TensorCores, cores of each SparseCore)
//       if subcore < vector subcores:              the vector subcores' function
//       else:                                      the scalar subcore's
//
// A TensorCore also takes part, with nothing to do, if the subcores use its VMEM or its semaphores.
// subcore_signals.h rewrites what the cores do to one another.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Whether `op` is in a function for a subcore. That function may still be in its serialized form.
bool isInSubcoreFunction(Operation* op);

/// Leaves a module that has no such function as it is.
void joinSubcoreFunctions(ModuleOp mosaic);

}  // namespace tpusim::compiler
