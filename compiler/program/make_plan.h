#pragma once

#include "compiler/program/program.h"

namespace tpusim::program {

/// Makes the plan of a module that has been through `program-tile`. Each distinct kernel is
/// compiled once.
plan::Plan makePlan(mlir::ModuleOp module, const compiler::CompileOptions& options,
                    KernelCompiler compile_kernel);

}  // namespace tpusim::program
