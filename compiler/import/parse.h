// From text or bytecode to a verified module that is within tpusim's limits.
#pragma once

#include "compiler/mlir.h"

namespace tpusim::compiler {

/// Null if MLIR finds fault with it, which the context's handlers then hear. Throws past a limit.
/// `name` is for locations and messages.
mlir::OwningOpRef<ModuleOp> tryParseModule(StringRef contents, const std::string& name,
                                           mlir::MLIRContext* context);
/// Throws in either case.
mlir::OwningOpRef<ModuleOp> parseModule(StringRef contents, const std::string& name,
                                        mlir::MLIRContext* context);

}  // namespace tpusim::compiler
