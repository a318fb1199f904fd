#include "tools/driver/shards.h"

#include <cstring>

namespace tpusim::driver {

Shards::Shards(Shape mesh, compiler::Sharding sharding, Shape shape)
    : mesh_(std::move(mesh)), sharding_(std::move(sharding)), part_(std::move(shape)) {
  whole_ = part_;
  for (size_t dimension = 0; dimension < sharding_.size(); ++dimension) {
    for (const int64_t axis : sharding_[dimension]) whole_[dimension] *= mesh_[axis];
  }
}

bool Shards::isFirstHolder(int device) const {
  Index position = unflatten(device, mesh_);
  for (const Shape& axes : sharding_) {
    for (const int64_t axis : axes) position[axis] = 0;
  }
  return flatten(position, mesh_) == 0;
}

template <typename Visit>
void Shards::forEachRow(int device, Visit&& visit) const {
  const Index position = unflatten(device, mesh_);
  Index origin(part_.size(), 0);
  for (size_t dimension = 0; dimension < sharding_.size(); ++dimension) {
    for (const int64_t axis : sharding_[dimension])
      origin[dimension] = origin[dimension] * mesh_[axis] + position[axis];
    origin[dimension] *= part_[dimension];
  }
  Shape rows = part_;
  const int64_t count = rows.empty() ? 1 : std::exchange(rows.back(), 1);
  const int64_t first = flatten(origin, whole_);
  forEachIndex(rows, [&](const Index& row) {
    visit(flatten(row, part_), first + flatten(row, whole_), count);
  });
}

void Shards::extract(int device, size_t bytes, const void* whole, void* part) const {
  forEachRow(device, [&](size_t in_part, size_t in_whole, size_t count) {
    std::memcpy(static_cast<std::byte*>(part) + in_part * bytes,
                static_cast<const std::byte*>(whole) + in_whole * bytes, count * bytes);
  });
}

void Shards::insert(int device, size_t bytes, const void* part, void* whole) const {
  forEachRow(device, [&](size_t in_part, size_t in_whole, size_t count) {
    std::memcpy(static_cast<std::byte*>(whole) + in_whole * bytes,
                static_cast<const std::byte*>(part) + in_part * bytes, count * bytes);
  });
}

}  // namespace tpusim::driver
