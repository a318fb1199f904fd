// Holds a module to isa/limits.h before anything spends time or stack on it.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Its nesting and the sizes of its types. The module need not be verified.
void checkLimits(ModuleOp module, const std::string& name);

void checkUnrolledSize(func::FuncOp kernel, int sublanes);

}  // namespace tpusim::compiler
