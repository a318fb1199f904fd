// The compiler of whole programs. It does XLA's work: it turns StableHLO into a plan of launches,
// and writes an ordinary Mosaic kernel for each. So a `jnp.dot` gets its values, its cycles and the
// cost of its casts from the same path as a Pallas kernel does. docs/design/programs.md has the
// design.
//
//     ir/          the `program` dialect, and a builder of StableHLO
//     prepare/     inlining and folding
//     partition/   from sharded arrays to one device's part, and collectives
//     expand/      StableHLO's many operations in terms of a few
//     fuse/        which operations share a kernel, in what order they run, and in what memory
//     kernels/     a kernel for each, and its tiles
//     make_plan.h  from the launches to what the runtime carries out
#pragma once

#include "compiler/common/mlir.h"
#include "compiler/common/options.h"
#include "compiler/plan/plan.h"

namespace tpusim::program {

void registerDialect(mlir::DialectRegistry& registry);
void registerPasses();

/// Whether the module does anything but launch Pallas kernels.
bool isProgram(mlir::ModuleOp module);

/// Compiles a module that only launches one kernel, from before or after `tpu-import`.
using KernelCompiler =
    llvm::function_ref<plan::Plan(mlir::ModuleOp, const compiler::CompileOptions&)>;

/// Compiles a whole program, starting with the first pass that the module has not been through.
plan::Plan compileProgram(mlir::ModuleOp module, const compiler::CompileOptions& options,
                          KernelCompiler compile_kernel);

}  // namespace tpusim::program
