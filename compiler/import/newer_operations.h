// Rewrites the operations that JAX 0.11 and later introduced in terms of those that our dialect
// has.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Replaces `stable`, an operation in Mosaic's stable form whose real name is `name`. Returns
/// false, and changes nothing, if it is not one of the newer operations.
bool replaceNewerOperation(Operation* stable, StringRef name);

}  // namespace tpusim::compiler
