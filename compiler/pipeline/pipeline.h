// Runs the passes in their usual order and then the lowering, which turns an imported module into a
// plan.
#pragma once

#include "compiler/common/mlir.h"
#include "compiler/common/options.h"
#include "compiler/plan/plan.h"

namespace tpusim::compiler {

/// Changes the module as it goes. The passes that `options` names must be registered.
plan::Plan compileImported(ModuleOp module, const CompileOptions& options);

}  // namespace tpusim::compiler
