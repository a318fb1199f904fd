// What `tpu-expand-grid` does because a kernel runs on more than one core.
#pragma once

#include <optional>

#include "compiler/common/scalar_builder.h"
#include "compiler/import/mosaic_kernel.h"

namespace tpusim::compiler {

/// The axis of the grid that the cores of a chip divide among them.
struct Split {
  size_t axis;
  /// The number of cores that the kernel asks for, or 0 for as many as the chip has.
  int64_t cores;
};

/// Chooses the axis to split: a `core_parallel` axis if there is one, otherwise the first
/// `parallel` axis of even size, and otherwise the longest. All that is known of the real compiler
/// is that it prefers leading axes that divide evenly.
std::optional<Split> chooseSplit(const MosaicKernel& kernel);

/// If the kernel uses the barrier semaphore, this merges all its uses into one. Otherwise, if the
/// kernel communicates, this builds the entry barrier, so that no core proceeds before every core
/// that it may reach has started.
void buildBarriers(ScalarBuilder& builder, func::FuncOp kernel, bool is_split);

}  // namespace tpusim::compiler
