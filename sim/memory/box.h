// A *box* is a rectangular part of a buffer. The source and the target of a DMA are boxes, whose
// elements are paired in row-major order.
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
  /// Set if `start` and `size` index a reshaped or bitcast view of the storage's buffer.
  const isa::Buffer* view = nullptr;

  const isa::Buffer& buffer() const { return view ? *view : storage->buffer(); }
  /// Calls `visit` with the places in the storage of `count` elements along the last axis. The
  /// elements must not cross a multiple of 128.
  template <typename Visit>
  void forEachPart(const Index& first, int count, Visit&& visit) const {
    if (!view) return void(visit(isa::ViewPart{0, count, 0, first, 0}));
    isa::forEachPart(buffer().type, storage->buffer().type, first, count, visit);
  }
  /// Like `Storage::read` and `Storage::write`, but with indices into the view if there is one.
  void read(const Index& first, int count, uint32_t* codes) const;
  void write(const Index& first, int count, const uint32_t* codes) const;
  /// A box of the storage's own buffer that holds all its elements.
  Box boundsInStorage() const;
  /// The same elements in the same order, without the view if that only reshapes and the box is a
  /// box of the storage too. Copies of such boxes take faster paths.
  Box simplified() const;

  /// Whether the box lies inside its buffer. As on the chip, the padding of the last tiles counts
  /// as inside.
  bool inBounds() const;
  /// The part of the box that lies inside the buffer, without padding. It may be empty.
  Box clipped() const;
  bool isEmpty() const { return std::ranges::find(size, 0) != size.end(); }
  struct Pieces {
    int64_t count = 1;
    /// The distance between the starts of two pieces, divided by the length of a piece.
    double stride_ratio = 1;
  };
  /// The contiguous pieces that the box occupies in the buffer's tiled layout. A DMA takes longer
  /// for more pieces.
  Pieces pieces() const;
  /// Such as "x[8:16, 0:128] of f32[64,128]".
  std::string str() const;

  bool overlaps(const Box& other) const;
  /// Whether `other` lies inside this box. It answers false when that is hard to tell, as for boxes
  /// of different views.
  bool contains(const Box& other) const;
  /// Calls `visit` with each half-open range of the *addresses* that the box touches. An address is
  /// a line in VMEM, and an element in any other memory.
  void forEachRange(const std::function<void(int64_t first, int64_t end)>& visit) const;
  /// Whether the box covers every line that it touches completely.
  bool fillsLines() const;
  /// The shape of the elements that share one address.
  Shape unitShape() const;
  /// How many addresses it spans along each axis.
  Shape addressCounts() const;
  int64_t addressOf(const Index& index) const;
};

/// Walks through a box in row-major order, one contiguous run of elements within a line at a time.
class Cursor {
 public:
  explicit Cursor(const Box& box) : box_(box), index_(box.start) {}

  const Index& index() const { return index_; }

  int64_t runLength() const {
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

/// Walks two boxes of equal size together. Calls `visit(from, to, count)` for each run of elements
/// that lies within one line in both.
template <typename Visit>
void forEachRun(const Box& source, const Box& target, Visit&& visit) {
  Cursor from(source);
  Cursor to(target);
  for (int64_t left = product(source.size); left > 0;) {
    const int count = static_cast<int>(std::min(from.runLength(), to.runLength()));
    visit(from.index(), to.index(), count);
    from.advance(count);
    to.advance(count);
    left -= count;
  }
}

/// Whether copying `source` to `target` would change any element that is also in `within`.
bool copyWouldChange(const Box& source, const Box& target, const Box& within);

/// Shrinks both boxes to the part whose source lies inside its buffer. If the boxes differ in
/// shape, the matching part of the target is unknown, and both become empty.
void cutToSource(Box& source, Box& target);

/// Shrinks both boxes so that neither includes padding. Returns false if their tiled axes differ,
/// because the matching elements are then unknown.
bool cutPadding(Box& source, Box& target);

}  // namespace tpusim::sim
