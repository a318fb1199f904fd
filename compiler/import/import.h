#pragma once

#include "compiler/compile.h"
#include "compiler/mlir.h"
#include "isa/shape.h"

namespace tpusim::compiler {

/// What `tpu-import` does. `input_shapes` matters only for bare Mosaic; see `inferSignature`.
/// Returns a warning if the shapes of the arrays had to be inferred.
std::optional<Warning> importModule(ModuleOp module, ArrayRef<Shape> input_shapes = {},
                                    Provenance provenance = Provenance::kFile);

}  // namespace tpusim::compiler
