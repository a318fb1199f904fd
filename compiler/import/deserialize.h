// Mosaic's stable form. Every operation is renamed `stable_mosaic.<name>` and keeps its attributes
// in a plain dictionary, and the module says which version wrote it.
#pragma once

#include "compiler/mlir.h"

namespace tpusim::compiler {

/// Parses MLIR text or bytecode. `name` is for locations and messages.
mlir::OwningOpRef<ModuleOp> parseModule(StringRef contents, const std::string& name,
                                        mlir::MLIRContext* context);

bool isSerialized(ModuleOp module);

/// Replaces each operation by the real one, upgraded from the module's version to the newest.
void deserialize(ModuleOp module);

}  // namespace tpusim::compiler
