#include "sim/memory/box.h"

#include <fmt/format.h>

#include <algorithm>

namespace tpusim::sim {

using isa::kLanes;

bool Box::inBounds() const {
  const Shape& shape = storage->buffer().type.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (start[axis] < 0 || size[axis] < 0 || start[axis] + size[axis] > shape[axis]) return false;
  }
  return true;
}

int64_t Box::pieces() const {
  const isa::Buffer& buffer = storage->buffer();
  const Shape& shape = buffer.type.shape;
  // From the innermost level of the layout outwards: once one is cut, each further one multiplies.
  int64_t count = 1;
  bool cut = false;
  const auto level = [&](int64_t covered, int64_t whole) {
    if (cut) count *= covered;
    cut |= covered < whole;
  };
  const auto tiles = [&](size_t axis, int64_t tile) {
    level(ceilDiv(start[axis] + size[axis], tile) - start[axis] / tile, ceilDiv(shape[axis], tile));
  };
  size_t axis = shape.size();
  if (buffer.tiling.axes == 2) {
    cut = size[axis - 2] < std::min<int64_t>(buffer.tiling.rows, shape[axis - 2]);
    tiles(--axis, kLanes);
    tiles(--axis, buffer.tiling.rows);
  }
  while (axis-- > 0) level(size[axis], shape[axis]);
  return count;
}

std::string Box::str() const {
  std::string text = storage->buffer().name + "[";
  for (size_t axis = 0; axis < start.size(); ++axis) {
    text += fmt::format("{}{}:{}", axis ? ", " : "", start[axis], start[axis] + size[axis]);
  }
  return text + "] of " + storage->buffer().type.str();
}

void copy(const Box& source, const Box& target, uint32_t site) {
  if (!source.storage->exists() || !target.storage->exists()) return;
  alignas(64) uint32_t codes[kLanes];
  forEachStretch(source, target, [&](const Index& from, const Index& to, int count) {
    source.storage->read(from, count, codes);
    target.storage->write(to, count, codes);
    if (target.storage->origins().empty()) return;
    const uint32_t* origins = &source.storage->origins()[source.storage->originOf(from)];
    const bool is_operand = source.storage->buffer().input >= 0;
    std::replace_copy(origins, origins + count,
                      &target.storage->origins()[target.storage->originOf(to)], kNoOrigin,
                      is_operand ? site : kNoOrigin);
  });
}

bool Box::overlaps(const Box& other) const {
  if (storage != other.storage) return false;
  for (size_t axis = 0; axis < start.size(); ++axis) {
    if (std::max(start[axis], other.start[axis]) >=
        std::min(start[axis] + size[axis], other.start[axis] + other.size[axis]))
      return false;
  }
  return true;
}

bool Box::contains(const Box& other) const {
  if (storage != other.storage) return false;
  for (size_t axis = 0; axis < start.size(); ++axis) {
    if (other.start[axis] < start[axis] ||
        other.start[axis] + other.size[axis] > start[axis] + size[axis])
      return false;
  }
  return true;
}

Shape Box::unitShape() const {
  const isa::Buffer& buffer = storage->buffer();
  Shape unit(start.size(), 1);
  if (buffer.space != isa::Space::kVmem) return unit;
  unit.back() = kLanes;
  unit[unit.size() - buffer.tiling.axes] *= isa::packingOf(buffer.type.format);
  return unit;
}

bool Box::fillsLines() const {
  const Shape unit = unitShape();
  for (size_t axis = 0; axis < unit.size(); ++axis) {
    if (start[axis] % unit[axis] != 0 || size[axis] % unit[axis] != 0) return false;
  }
  return true;
}

std::vector<int64_t> Box::addresses() const {
  const isa::Buffer& buffer = storage->buffer();
  const Shape unit = unitShape();
  Shape counts;
  for (size_t axis = 0; axis < unit.size(); ++axis) {
    counts.push_back(size[axis] == 0 ? 0
                                     : ceilDiv(start[axis] + size[axis], unit[axis]) -
                                           start[axis] / unit[axis]);
  }
  std::vector<int64_t> found;
  found.reserve(product(counts));
  Index index = start;
  forEachIndex(counts, [&](const Index& step) {
    for (size_t axis = 0; axis < unit.size(); ++axis)
      index[axis] = start[axis] + step[axis] * unit[axis];
    found.push_back(buffer.space == isa::Space::kVmem ? buffer.placeOf(index).line
                                                      : flatten(index, buffer.type.shape));
  });
  return found;
}

}  // namespace tpusim::sim
