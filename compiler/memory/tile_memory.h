#pragma once

#include "compiler/mlir.h"
#include "isa/generation.h"

namespace tpusim::compiler {

/// The VMEM that a kernel may use: what it asks for, or else the chip's default.
int64_t vmemLimitOf(func::FuncOp kernel, const isa::Generation& chip);

}  // namespace tpusim::compiler
