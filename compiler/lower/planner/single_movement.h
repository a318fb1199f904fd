// Programs that consist of a single movement of data, for measuring and testing the planner. This
// header exposes no MLIR types.
//
// Their operands and their result are vregs as they are, in arrays of u32[vregs, sublanes, 128].
// Their body loads those from VMEM, moves the elements with the cause `relayout`, and stores them.
#pragma once

#include "compiler/layout/layout.h"
#include "compiler/lower/emitter.h"

namespace tpusim::compiler {

isa::Program conversionProgram(const isa::Generation& chip, const Shape& shape, const Layout& from,
                               const Layout& to, MoveMethod method);

/// Takes a matrix of words and its indices, both in the native layout.
isa::Program gatherProgram(const isa::Generation& chip, const Shape& shape, int axis,
                           MoveMethod method);

}  // namespace tpusim::compiler
