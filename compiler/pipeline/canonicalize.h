// MLIR's folds and canonicalization patterns, applied in time linear in a kernel's size.
//
// MLIR's own driver looks at every enclosing operation again after each change, and to see whether
// a loop has become dead it lists the loop's whole body. That is quadratic in the body, and a
// kernel that Python has unrolled is one body of many thousand operations.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// The pass is called "canonicalize", like the MLIR pass that it replaces.
std::unique_ptr<mlir::Pass> createLinearCanonicalizer();

}  // namespace tpusim::compiler
