// The compiler's entry point. No MLIR shows through it.
#pragma once

#include "compiler/common/options.h"
#include "compiler/plan/plan.h"

namespace tpusim::compiler {

/// `contents` is StableHLO text, Mosaic as text or bytecode, the module after any pass, or a
/// listing. `name` is for messages.
plan::Plan compile(std::string_view contents, const std::string& name,
                   const CompileOptions& options);

/// For `std::bad_alloc` from any step of a compilation.
[[noreturn]] void outOfMemoryCompiling(std::string_view name);

/// Splits "a,b{x=1,y=2},func.func(c,d)" into "a", "b{x=1,y=2}", "func.func(c)" and "func.func(d)".
std::vector<std::string> splitPipeline(std::string_view pipeline);

/// Loads a shared library that defines `mlirGetPassPluginInfo`, and makes its passes known.
void loadPassPlugin(const std::string& path);

}  // namespace tpusim::compiler
