// What JAX 0.11 and later say in new ways, put as the operations that the dialect has.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// `stable` is in Mosaic's stable form, and `name` is its real one. Returns false, and leaves it,
/// if it is no such operation.
bool replaceNewerOperation(Operation* stable, StringRef name);

}  // namespace tpusim::compiler
