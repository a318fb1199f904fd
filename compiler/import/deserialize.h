// Mosaic's stable form. Every operation is renamed `stable_mosaic.<name>` and keeps its attributes
// in a plain dictionary, and the module says which version wrote it.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

bool isSerialized(ModuleOp module);

/// Replaces each operation by the real one, upgraded from the module's version to the newest.
void deserialize(ModuleOp module);

/// Newer JAX takes the locations out of a kernel, and sends them as a module of their own. This
/// puts them back, if they fit. It must come before `deserialize`.
void restoreLocations(ModuleOp module, ModuleOp locations);

}  // namespace tpusim::compiler
