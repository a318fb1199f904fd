// A reference in `pl.ANY` is wherever XLA put its array: in HBM, unless the caller constrained it.
// A kernel can ask which with `pltpu.has_memory_space`, and then cast the reference to that memory.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Whether the kernel asks where this reference is, or casts it, directly or through a view.
bool asksForMemorySpace(Value ref);

/// Replaces each such question by its answer. Call it once the grid is expanded.
void answerMemorySpaceQuestions(func::FuncOp kernel);

}  // namespace tpusim::compiler
