// The grid of a fusion's kernel, and the windows through which it sees its arrays.
#pragma once

#include "compiler/program/kernels/kernel_builder.h"
#include "compiler/program/kernels/tiling.h"

namespace tpusim::program {

class FusionWindows {
 public:
  /// `tables` are the arrays that the lookups read, in the order in which they are prefetched.
  FusionWindows(const Iteration& iteration, const Tiling& tiling, ArrayRef<Value> tables);

  SmallVector<KernelBuilder::GridAxis> grid() const;
  int64_t stepsOf(int variable) const {
    return ceilDiv(it_.sizeOf(variable), tiling_.blocks[variable]);
  }

  /// The grid step along a variable. This and the next function build scalar code, from the grid's
  /// indices and the references of the tables.
  Value stepOf(KernelBuilder& b, int variable, ValueRange indices) const;
  /// The first index of the current block along a variable. For a lookup variable, the value that
  /// is read from its table.
  Value startOf(KernelBuilder& b, int variable, ValueRange indices, ValueRange tables) const;

  KernelBuilder::Window windowOf(const Port& port) const;
  /// As `KernelBuilder::IndexMap`.
  Values positionOf(KernelBuilder& b, const Port& port, ValueRange indices,
                    ValueRange tables) const;

 private:
  /// The strides of the axes of the shape in which the kernel sees the array.
  Sizes pitchesOf(const Port& port) const;

  const Iteration& it_;
  const Tiling& tiling_;
  ArrayRef<Value> tables_;
  /// The variables that take more than one step.
  SmallVector<int> grid_;
};

}  // namespace tpusim::program
