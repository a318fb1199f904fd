// One device's part of a sharded array, and the collectives that change its sharding.
#pragma once

#include "compiler/program/ir/array_builder.h"
#include "compiler/program/partition/mesh.h"

namespace tpusim::program {

struct Part {
  Value local;
  /// The shape of the whole array.
  Sizes shape;
  Sharding sharding;
  /// The mesh axes along which the devices hold partial results. `combiner` names the operation
  /// that has yet to combine them.
  Axes unreduced;
  StringRef combiner;
};

Sizes localShapeOf(const Mesh& mesh, ArrayRef<int64_t> shape, const Sharding& sharding);

/// Builds the collectives and slices that give an array the sharding `wanted`. Partial results are
/// combined on the way.
Part reshard(ArrayBuilder& b, const Mesh& mesh, Part part, const Sharding& wanted);

/// Returns the sharding after a reshape from `from` to `to`. Mesh axes that the reshape cannot keep
/// are removed from `sharding`, and the caller must gather along them first.
Sharding throughReshape(const Mesh& mesh, ArrayRef<int64_t> from, Sharding& sharding,
                        ArrayRef<int64_t> to);

/// Keeps the array on the first device along these axes, and gives zeros on the others.
Value onFirstDevice(ArrayBuilder& b, const Mesh& mesh, Value array, const Axes& axes);

}  // namespace tpusim::program
