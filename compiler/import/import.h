#pragma once

#include "compiler/common/mlir.h"
#include "compiler/common/options.h"
#include "isa/shape.h"

namespace tpusim::compiler {

/// What `tpu-import` does. `input_shapes` matters only for bare Mosaic; see `inferSignature`.
/// Returns a warning if the shapes of the arrays had to be inferred.
std::optional<Warning> importModule(ModuleOp module, ArrayRef<Shape> input_shapes = {},
                                    Provenance provenance = Provenance::kFile);

}  // namespace tpusim::compiler
