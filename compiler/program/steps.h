// The work of each pass of passes.td, as a plain function. They all throw an `Error` for what they
// cannot handle.
#pragma once

#include "compiler/program/ir/ir.h"

namespace tpusim::program {

void inlineCalls(ModuleOp module);
void partition(ModuleOp module);
void expand(ModuleOp module);
void simplify(ModuleOp module);
void fuse(ModuleOp module, const isa::Generation& chip);
void offload(ModuleOp module);
void orderForOverlap(ModuleOp module);
void assignBuffers(ModuleOp module, const isa::Generation& chip);
void writeKernels(ModuleOp module, const isa::Generation& chip);

}  // namespace tpusim::program
