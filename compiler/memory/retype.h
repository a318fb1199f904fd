// Handles a reshape or a bitcast of a reference by giving the whole underlying buffer another type.
//
// Neither moves anything, so each is possible only where the buffer's lines stay as they are. The
// slices made before it are restated in the new type: rows 8:16 of f32[32,128], taken as bf16, are
// rows 16:32 of bf16[64,128].
#pragma once

#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {

RefView retyped(const RefView& view, tpu::RefReshapeOp reshape);
RefView retyped(RefView view, tpu::RefBitcastOp bitcast);

RefView retyped(RefView view, tpu::RefPadOp pad);

}  // namespace tpusim::compiler
