// Operations of Mosaic that only abbreviate others. The import writes them out, so that no pass
// needs to know them. How the real compiler expands each is not public: these ways are assumed.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Expands convolutions, `repeat`, `reduce_precision`, the high half of a product, unions of
/// buffers, and loops that ask to be unrolled. The module must be verified.
void expandShorthands(ModuleOp module);

/// Expands a convolution into a matmul for each tap of the filter and each group. It is defined in
/// convolution.cc.
Value expandConvolution(ImplicitLocOpBuilder& b, tpu::ConvOp conv);

}  // namespace tpusim::compiler
