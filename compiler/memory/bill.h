// What a kernel takes of VMEM and SMEM, against what it may.
#pragma once

#include "compiler/common/mlir.h"
#include "isa/generation.h"

namespace tpusim::compiler {

/// The VMEM that a kernel may use: what it asks for, or else the chip's default.
int64_t vmemLimitOf(func::FuncOp kernel, const isa::Generation& chip);

/// Refuses a kernel whose tiled buffers cannot fit. What the real compiler spills cannot be known,
/// so if they fit but the kernel's largest value would not fit beside them, it only warns.
void checkBills(func::FuncOp kernel, const isa::Generation& chip);

}  // namespace tpusim::compiler
