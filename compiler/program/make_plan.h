#pragma once

#include "compiler/program/program.h"

namespace tpusim::program {

/// Of a module that has been through `program-tile`. It compiles each kernel once.
plan::Plan makePlan(mlir::ModuleOp module, const compiler::CompileOptions& options,
                    KernelCompiler compile_kernel);

}  // namespace tpusim::program
