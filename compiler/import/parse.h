// From text or bytecode to a verified module that is within tpusim's limits.
#pragma once

#include "compiler/compile.h"
#include "compiler/mlir.h"

namespace tpusim::compiler {

/// The text of a file's module, which MLIR's parser is sure to survive, though it may find fault
/// with it. A child process has read it first, and turned it into text if it was bytecode.
std::string vettedText(std::string contents, const std::string& name,
                       const mlir::DialectRegistry& registry);

/// Null if MLIR finds fault with it, which the context's handlers then hear. Throws past a limit.
/// `name` is for locations and messages.
mlir::OwningOpRef<ModuleOp> tryParseModule(StringRef contents, const std::string& name,
                                           mlir::MLIRContext* context, Provenance provenance);
/// Throws in either case.
mlir::OwningOpRef<ModuleOp> parseModule(StringRef contents, const std::string& name,
                                        mlir::MLIRContext* context, Provenance provenance);

/// Throws unless MLIR's verifier accepts the kernel.
void verifyKernel(ModuleOp mosaic, Provenance provenance);

}  // namespace tpusim::compiler
