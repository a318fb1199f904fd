#include "sim/memory/box.h"

#include <fmt/format.h>

#include <algorithm>

namespace tpusim::sim {
namespace {

using isa::kLanes;

/// Walks a box in row-major order, a stretch of one line at a time.
class Cursor {
 public:
  explicit Cursor(const Box& box) : box_(box), index_(box.start) {}

  const Index& index() const { return index_; }

  int64_t stretch() const {
    if (index_.empty()) return 1;
    const int64_t to_end = box_.start.back() + box_.size.back() - index_.back();
    return std::min(to_end, kLanes - index_.back() % kLanes);
  }

  void advance(int64_t count) {
    for (size_t axis = index_.size(); axis-- > 0; count = 1) {
      index_[axis] += count;
      if (index_[axis] < box_.start[axis] + box_.size[axis]) return;
      index_[axis] = box_.start[axis];
    }
  }

 private:
  const Box& box_;
  Index index_;
};

}  // namespace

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
  Cursor from(source);
  Cursor to(target);
  for (int64_t left = product(source.size); left > 0;) {
    const int count = static_cast<int>(std::min(from.stretch(), to.stretch()));
    source.storage->read(from.index(), count, codes);
    target.storage->write(to.index(), count, codes);
    if (!target.storage->origins().empty()) {
      const uint32_t* origins = &source.storage->origins()[source.storage->originOf(from.index())];
      const bool is_operand = source.storage->buffer().input >= 0;
      std::replace_copy(origins, origins + count,
                        &target.storage->origins()[target.storage->originOf(to.index())], kNoOrigin,
                        is_operand ? site : kNoOrigin);
    }
    from.advance(count);
    to.advance(count);
    left -= count;
  }
}

}  // namespace tpusim::sim
