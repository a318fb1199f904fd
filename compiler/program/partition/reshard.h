// One device's part of an array, and the collectives that give it another.
#pragma once

#include "compiler/program/ir/array_builder.h"
#include "compiler/program/partition/mesh.h"

namespace tpusim::program {

struct Part {
  Value local;
  /// Of the whole array.
  Sizes shape;
  Sharding sharding;
  /// Along these axes of the mesh, the devices hold results that are yet to be combined.
  Axes unreduced;
  StringRef combiner;
};

Sizes localShapeOf(const Mesh& mesh, ArrayRef<int64_t> shape, const Sharding& sharding);

/// The result has nothing unreduced.
Part reshard(ArrayBuilder& b, const Mesh& mesh, Part part, const Sharding& wanted);

/// Drops from `sharding` the axes that a reshape to `to` cannot keep, and returns the result's.
Sharding throughReshape(const Mesh& mesh, ArrayRef<int64_t> from, Sharding& sharding,
                        ArrayRef<int64_t> to);

/// The array on the first device along these axes, and zeros on the others.
Value onFirstDevice(ArrayBuilder& b, const Mesh& mesh, Value array, const Axes& axes);

}  // namespace tpusim::program
