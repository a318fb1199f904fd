// How an array is spread over the devices of a mesh, and the copies that spread it differently.
#pragma once

#include <string>
#include <vector>

#include "isa/shape.h"

namespace tpusim::plan {

struct Mesh {
  std::string name;
  /// Devices are numbered in row-major order. With no axes, there is one.
  Shape shape;

  int devices() const { return static_cast<int>(product(shape)); }
};

/// For each axis of an array, the axes of the mesh that split it, the major first. Along the mesh's
/// other axes it is replicated. On a 2x2 mesh, {{1}, {}} gives devices 0 and 2 the upper half of a
/// matrix, and devices 1 and 3 the lower.
using Sharding = std::vector<std::vector<int>>;

/// Into how many parts these axes of the mesh split something.
int64_t partsOf(const Mesh& mesh, const std::vector<int>& axes);
/// The index of the part that a device holds.
int64_t partAt(const Mesh& mesh, const std::vector<int>& axes, int device);

/// A whole array with its sharding over a mesh.
struct ShardedArray {
  const Mesh& mesh;
  const Sharding& sharding;
  /// The shape of the whole array.
  const Shape& shape;

  Shape localShape() const;
  /// Where a device's part starts in the whole array.
  Index originAt(int device) const;
};

/// A box of elements that goes from one device's array to another's.
struct Move {
  int source;
  int target;
  Index from;
  Index to;
  Shape size;
};

/// The moves that reshard an array. Each device of `to` gets its elements from a device of `from`
/// that has them, preferably the device with the same number.
std::vector<Move> movesBetween(const ShardedArray& from, const ShardedArray& to);

}  // namespace tpusim::plan
