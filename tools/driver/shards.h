// The parts of an array that the devices of a `shard_map` hold.
#pragma once

#include <cstddef>
#include <span>

#include "compiler/compile.h"

namespace tpusim::driver {

/// With the mesh [2, 4] and the sharding [[1], []], the devices 3 and 7 both hold the last quarter
/// of the rows.
class Shards {
 public:
  /// `shape` is that of one device's part.
  Shards(Shape mesh, compiler::Sharding sharding, Shape shape);

  const Shape& wholeShape() const { return whole_; }
  /// Whether this is the first of the devices that hold its part.
  bool isFirstHolder(int device) const;

  /// Copy a device's part out of the whole, or into it. Both are row-major, with elements of
  /// `bytes`.
  void extract(int device, size_t bytes, const void* whole, void* part) const;
  void insert(int device, size_t bytes, const void* part, void* whole) const;

 private:
  /// Calls `visit(position in the part, position in the whole, count)` for each row.
  template <typename Visit>
  void forEachRow(int device, Visit&& visit) const;

  Shape mesh_;
  compiler::Sharding sharding_;
  Shape part_;
  Shape whole_;
};

}  // namespace tpusim::driver
