#pragma once

#include "compiler/common/mlir.h"
#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// Unrolls a kernel that has been through every pass into instructions on virtual registers.
isa::Program lower(func::FuncOp kernel, const isa::Generation& chip, bool with_debug_info = false);

}  // namespace tpusim::compiler
