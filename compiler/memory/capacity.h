// Checks that a kernel's buffers fit in the chip's memories.
#pragma once

#include "compiler/common/mlir.h"
#include "isa/generation.h"

namespace tpusim::compiler {

/// The VMEM that a kernel may use: what it asks for, or else the chip's default.
int64_t vmemLimitOf(func::FuncOp kernel, const isa::Generation& chip);

/// The allocations that are in scope when the use of their memory is highest.
llvm::DenseSet<Value> allocationsAtPeak(func::FuncOp kernel);

/// Refuses a kernel whose tiled buffers do not fit. We cannot know what the real compiler spills,
/// so if the buffers fit but the kernel's largest value would not fit beside them, this only warns.
void checkCapacity(func::FuncOp kernel, const isa::Generation& chip);

}  // namespace tpusim::compiler
