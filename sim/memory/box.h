// The ends of a DMA: rectangular parts of buffers, paired element by element in row-major order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "isa/views.h"
#include "sim/memory/memory.h"

namespace tpusim::sim {

struct Box {
  Storage* storage;
  Index start;
  Shape size;
  /// What `start` and `size` are indices of, if it is a view of the storage's buffer.
  const isa::Buffer* view = nullptr;

  const isa::Buffer& buffer() const { return view ? *view : storage->buffer(); }
  /// Where in the storage `count` elements along the last axis are.
  template <typename Visit>
  void forEachPart(const Index& first, int count, Visit&& visit) const {
    isa::forEachPart(buffer().type, storage->buffer().type, first, count, visit);
  }
  /// As the storage's, but in the box's own indices.
  void read(const Index& first, int count, uint32_t* codes) const;
  void write(const Index& first, int count, const uint32_t* codes) const;
  /// The row-major positions in the storage of its first and last elements.
  std::pair<int64_t, int64_t> extent() const;

  /// It may run on into the padding of the last tiles, as it may on the chip.
  bool inBounds() const;
  /// The part of it that its buffer has, without padding. It may be empty.
  Box clipped() const;
  bool isEmpty() const { return std::ranges::find(size, 0) != size.end(); }
  struct Pieces {
    int64_t count = 1;
    double stride_ratio = 1;  ///< From the start of one to the start of the next, over its length.
  };
  /// The contiguous stretches that it makes in the buffer's tiled layout.
  Pieces pieces() const;
  /// Such as "x[8:16, 0:128] of f32[64,128]".
  std::string str() const;

  bool overlaps(const Box& other) const;
  /// False where it is not plain to see, as between different views.
  bool contains(const Box& other) const;
  /// Its *addresses* are the lines of VMEM, or else the elements, that it has any part of. This
  /// gives them in runs, each from its first to the one after its last.
  void forEachRange(const std::function<void(int64_t first, int64_t end)>& visit) const;
  /// Whether it has all of each of those.
  bool fillsLines() const;
  /// The elements that share an address.
  Shape unitShape() const;
  /// How many addresses it spans along each axis.
  Shape addressCounts() const;
  int64_t addressOf(const Index& index) const;
};

/// Walks a box in row-major order, a stretch of one line at a time.
class Cursor {
 public:
  explicit Cursor(const Box& box) : box_(box), index_(box.start) {}

  const Index& index() const { return index_; }

  int64_t stretch() const {
    if (index_.empty()) return 1;
    const int64_t to_end = box_.start.back() + box_.size.back() - index_.back();
    return std::min(to_end, isa::TensorCore::kLanes - index_.back() % isa::TensorCore::kLanes);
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

/// Calls `visit(from, to, count)` for stretches that lie in one line of each of two equal boxes.
template <typename Visit>
void forEachStretch(const Box& source, const Box& target, Visit&& visit) {
  Cursor from(source);
  Cursor to(target);
  for (int64_t left = product(source.size); left > 0;) {
    const int count = static_cast<int>(std::min(from.stretch(), to.stretch()));
    visit(from.index(), to.index(), count);
    from.advance(count);
    to.advance(count);
    left -= count;
  }
}

/// Whether copying `source` to `target` would change any element that is also in `within`.
bool copyWouldChange(const Box& source, const Box& target, const Box& within);

/// Cuts from both boxes whatever lies outside the source's buffer. If the two differ in shape, so
/// that it cannot tell what goes with that, it leaves both empty.
void cutToSource(Box& source, Box& target);

/// Cuts from both boxes whatever lies in the padding of either. Returns false if the two do not
/// agree on the tiled axes, so that it cannot tell what goes with that.
bool cutPadding(Box& source, Box& target);

}  // namespace tpusim::sim
