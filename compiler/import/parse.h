// From text or bytecode to a verified module that is within tpusim's limits.
#pragma once

#include "compiler/common/mlir.h"
#include "compiler/common/options.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// The text of a file's module, which MLIR's parser is sure to survive, though it may find fault
/// with it. A child process has read it first, and turned it into text if it was bytecode.
std::string vettedText(std::string contents, const std::string& name,
                       const mlir::DialectRegistry& registry);

struct ParsedModule {
  /// Null if MLIR finds fault with the text, which the context's handlers then hear.
  mlir::OwningOpRef<ModuleOp> module;
  /// Where the parser stopped and the name there, if that was an operation which tpusim lacks.
  std::optional<isa::Site> unknown_operation;
};

/// Throws only past a limit. `name` is for locations and messages.
ParsedModule tryParseModule(StringRef contents, const std::string& name, mlir::MLIRContext* context,
                            Provenance provenance);
/// Throws whatever is wrong.
mlir::OwningOpRef<ModuleOp> parseModule(StringRef contents, const std::string& name,
                                        mlir::MLIRContext* context, Provenance provenance);

/// Throws unless MLIR's verifier accepts the kernel.
void verifyKernel(ModuleOp mosaic, Provenance provenance);

}  // namespace tpusim::compiler
