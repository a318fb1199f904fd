// Checks a module against isa/limits.h, before any pass spends time or stack on it.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Checks the module's nesting and the sizes of its types. The module need not be verified.
void checkLimits(ModuleOp module, const std::string& name);

void checkUnrolledSize(func::FuncOp kernel, int sublanes);

}  // namespace tpusim::compiler
