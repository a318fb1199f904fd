// The `lower` folder turns a kernel's MLIR into instructions on virtual registers. Each vector
// operation is unrolled into one or more instructions for each vreg. The parts:
//
//     emitter.h      appends instructions, folding constants and reusing equal results
//     tiles.h        a vector as its vregs; lowering.h maps each MLIR value to those
//     operations/    a file for each family of operations
//     planner/       finds the instructions for any movement of data
//     sequences/     the sequences that stand in for instructions that the chip lacks
#pragma once

#include "compiler/common/mlir.h"
#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// Unrolls a kernel that has been through every pass into instructions on virtual registers.
isa::Program lower(func::FuncOp kernel, const isa::Generation& chip, bool with_debug_info = false);

}  // namespace tpusim::compiler
