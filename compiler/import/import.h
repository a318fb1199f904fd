// The `import` folder reads what JAX emits, and leaves a module of kernels in our `tpu` dialect
// with a `@main` that launches them. In order:
//
//     module_text.h, parse.h   find the module in a file, and parse it safely
//     import.cc                follows the StableHLO to each `tpu_custom_call`
//     deserialize.h            upgrades the kernel from Mosaic's stable form
//     newer_*.h                handle the forms that newer JAX emits
//     shorthands.h             expands the operations that abbreviate others
//     subcores.h               joins the functions of a SparseCore kernel
//     shardings.h, masks.h     handle `shard_map` and boolean operands around the kernels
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
