// Gathers, whose indices are known only at run time.
#pragma once

#include "compiler/lower/emitter.h"
#include "compiler/lower/tiles.h"

namespace tpusim::compiler {

/// Each element is the one of `source` that its index names along `axis`, modulo the size.
///
/// Both vectors must be 32 bits wide, in native layouts on their last two axes. Where the axis fits
/// in a vreg, each vreg takes one instruction. Each further vreg along it adds one, and a select.
Tiles gather(Emitter& emitter, const Tiles& source, const Tiles& indices, int axis);

}  // namespace tpusim::compiler
