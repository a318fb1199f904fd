// The compiler turns what JAX emits into a plan of launches, with a program for each kernel. This
// header is its entry point, and exposes no MLIR types. A Pallas kernel passes through these
// folders, in order:
//
//     import/      reads the module, and decodes the kernel
//     grid/        turns the grid into a loop with explicit copies
//     subcore/     for a SparseCore kernel, cuts its vectors into vregs
//     legalize/    emulates or refuses what the chip lacks
//     memory/      tiles the buffers, and checks their sizes and alignment
//     layout/      decides how each vector lies in vregs; search/ looks for better layouts
//     lower/       emits instructions on virtual registers
//     schedule/    orders them, assigns registers and packs bundles
//
// program/ compiles the JAX operations around the kernels, mpmd/ places a program on several
// meshes, and docs/design/compiler.md has the whole picture.
#pragma once

#include "compiler/common/options.h"
#include "compiler/plan/plan.h"

namespace tpusim::compiler {

/// Compiles a module. `contents` may be StableHLO text, Mosaic as text or bytecode, the module
/// after any pass, or a listing. `name` is for messages.
plan::Plan compile(std::string_view contents, const std::string& name,
                   const CompileOptions& options);

/// Throws the error that stands for a `std::bad_alloc` in any step of a compilation.
[[noreturn]] void outOfMemoryCompiling(std::string_view name);

/// Splits "a,b{x=1,y=2},func.func(c,d)" into "a", "b{x=1,y=2}", "func.func(c)" and "func.func(d)".
std::vector<std::string> splitPipeline(std::string_view pipeline);

/// Loads a shared library that defines `mlirGetPassPluginInfo`, and makes its passes known.
void loadPassPlugin(const std::string& path);

}  // namespace tpusim::compiler
