// What `tpu-expand-grid` does because a kernel runs on more than one core.
#pragma once

#include <optional>

#include "compiler/common/scalar_builder.h"
#include "compiler/import/mosaic_kernel.h"

namespace tpusim::compiler {

/// The axis of the grid that the cores of a chip divide among them.
struct Split {
  size_t axis;
  /// One for each step of the axis, or 0 for as many as the chip has.
  int64_t cores;
};

/// A `core_parallel` axis if there is one. Otherwise the first `parallel` axis of even size, or
/// else the longest. The real compiler is only known to prefer leading axes that divide.
std::optional<Split> chooseSplit(const MosaicKernel& kernel);

/// If the kernel takes the barrier semaphore, makes all its uses one. Otherwise, if it reaches
/// other cores, builds the entry barrier: no core goes on before every one that it may reach has
/// started.
void buildBarriers(ScalarBuilder& builder, func::FuncOp kernel, bool is_split);

}  // namespace tpusim::compiler
