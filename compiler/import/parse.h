// Parses text or bytecode into a verified module that is within tpusim's limits.
#pragma once

#include "compiler/common/mlir.h"
#include "compiler/common/options.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// Returns the text of a file's module, after a child process has shown that MLIR's parser does not
/// crash on it. The text may still have errors. Bytecode is converted to text by the child.
std::string checkedText(std::string contents, const std::string& name,
                        const mlir::DialectRegistry& registry);

struct ParsedModule {
  /// Null if the text has errors, which have then gone to the context's diagnostic handlers.
  mlir::OwningOpRef<ModuleOp> module;
  /// If the parser stopped at an operation that tpusim lacks, its place and its name.
  std::optional<isa::Site> unknown_operation;
};

/// Parses a module, and throws only if it exceeds a limit. `name` is for locations and messages.
ParsedModule tryParseModule(StringRef contents, const std::string& name, mlir::MLIRContext* context,
                            Provenance provenance);
/// Parses a module, and throws for any error.
mlir::OwningOpRef<ModuleOp> parseModule(StringRef contents, const std::string& name,
                                        mlir::MLIRContext* context, Provenance provenance);

/// Throws unless MLIR's verifier accepts the kernel.
void verifyKernel(ModuleOp mosaic, Provenance provenance);

}  // namespace tpusim::compiler
