#include "sim/memory/box.h"

#include <fmt/format.h>

#include <algorithm>

namespace tpusim::sim {

constexpr int kLanes = isa::TensorCore::kLanes;

namespace {

using Interval = std::pair<int64_t, int64_t>;

/// Whether the box's elements are whole elements of its storage.
bool isReshape(const Box& box) {
  return box.buffer().type.format == box.storage->buffer().type.format;
}

/// A mask of the bits in one part of a view. A part is as wide as the narrower of the view's format
/// and its base's.
uint32_t partMaskOf(const Box& box) {
  return isa::lowBits(std::min(isa::bitsOf(box.buffer().type.format),
                               isa::bitsOf(box.storage->buffer().type.format)));
}

/// The ranges of row-major positions that the box covers in its storage, in order.
std::vector<Interval> intervalsOf(const Box& box) {
  std::vector<Interval> intervals;
  forEachRun(box, box, [&](const Index& first, const Index& /*same*/, int count) {
    box.forEachPart(first, count, [&](const isa::ViewPart& part) {
      const int64_t position = flatten(part.base, box.storage->buffer().type.shape);
      intervals.emplace_back(position, position + part.count);
    });
  });
  std::ranges::sort(intervals);
  return intervals;
}

bool shareAnElement(const Box& one, const Box& other) {
  const std::vector<Interval> mine = intervalsOf(one);
  return std::ranges::any_of(intervalsOf(other), [&](const Interval& interval) {
    const auto next = std::ranges::upper_bound(mine, interval.first, {}, &Interval::second);
    return next != mine.end() && next->first < interval.second;
  });
}

}  // namespace

void Box::read(const Index& first, int count, uint32_t* codes) const {
  if (!view) return storage->read(first, count, codes);
  if (isReshape(*this)) {
    return forEachPart(first, count, [&](const isa::ViewPart& part) {
      storage->read(part.base, part.count, codes + part.first);
    });
  }
  std::fill_n(codes, count, 0);
  const uint32_t field = partMaskOf(*this);
  forEachPart(first, count, [&](const isa::ViewPart& part) {
    alignas(64) uint32_t held[kLanes];
    storage->read(part.base, part.count, held);
    for (int i = 0; i < part.count; ++i)
      codes[part.first + i] |= (held[i] >> part.base_shift & field) << part.shift;
  });
}

void Box::write(const Index& first, int count, const uint32_t* codes) const {
  if (!view) return storage->write(first, count, codes);
  if (isReshape(*this)) {
    return forEachPart(first, count, [&](const isa::ViewPart& part) {
      storage->write(part.base, part.count, codes + part.first);
    });
  }
  const uint32_t field = partMaskOf(*this);
  forEachPart(first, count, [&](const isa::ViewPart& part) {
    alignas(64) uint32_t held[kLanes];
    storage->read(part.base, part.count, held);
    for (int i = 0; i < part.count; ++i)
      held[i] = (held[i] & ~(field << part.base_shift)) |
                (codes[part.first + i] >> part.shift & field) << part.base_shift;
    storage->write(part.base, part.count, held);
  });
}

Box Box::boundsInStorage() const {
  if (!view) return *this;
  const Shape& shape = storage->buffer().type.shape;
  Box bounds{storage, Index(shape.size(), 0), Shape(shape.size(), 0)};
  if (isEmpty() || shape.empty()) return bounds;
  // A view keeps the order of rows, so its corners are the first and the last in the storage too.
  Index first;
  Index last = start;
  for (size_t axis = 0; axis < last.size(); ++axis) last[axis] += size[axis] - 1;
  forEachPart(start, 1, [&](const isa::ViewPart& part) {
    if (first.empty()) first = part.base;
  });
  forEachPart(Index(last), 1, [&](const isa::ViewPart& part) { last = part.base; });
  const bool keeps_columns = !size.empty() && view->type.shape.back() == shape.back();
  bool has_wrapped = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_whole = has_wrapped && !(keeps_columns && axis + 1 == shape.size());
    bounds.start[axis] = is_whole ? 0 : first[axis];
    bounds.size[axis] = is_whole ? shape[axis] : last[axis] - first[axis] + 1;
    has_wrapped = has_wrapped || first[axis] != last[axis];
  }
  return bounds;
}

Box Box::simplified() const {
  if (!view || !isReshape(*this)) return *this;
  Box bounds = boundsInStorage();
  return product(bounds.size) == product(size) ? bounds : *this;
}

bool Box::inBounds() const {
  const Shape& shape = buffer().type.shape;
  const isa::Tiling tiling = buffer().tiling;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (start[axis] < 0 || size[axis] < 0) return false;
    if (start[axis] + size[axis] <= shape[axis]) continue;
    const int64_t tile = (axis + 1 == shape.size() && tiling.axes > 0 ? kLanes : 1) *
                         (axis + tiling.axes == shape.size() ? int64_t{tiling.rows} : 1);
    if (start[axis] >= shape[axis] || start[axis] + size[axis] > roundUp(shape[axis], tile))
      return false;
  }
  return true;
}

Box Box::clipped() const {
  Box inside = *this;
  for (size_t axis = 0; axis < start.size(); ++axis) {
    const int64_t whole = buffer().type.shape[axis];
    inside.start[axis] = std::clamp<int64_t>(start[axis], 0, whole);
    inside.size[axis] =
        std::clamp(start[axis] + size[axis], inside.start[axis], whole) - inside.start[axis];
  }
  return inside;
}

bool copyWouldChange(const Box& source, const Box& target, const Box& within) {
  Cursor from(source);
  Cursor to(target);
  Box part{target.storage, {}, Shape(target.size.size(), 1), target.view};
  const auto isWithin = [&](int first, int count) {
    part.start = to.index();
    if (!part.start.empty()) {
      part.start.back() += first;
      part.size.back() = count;
    }
    return part.overlaps(within);
  };
  for (int64_t left = product(source.size); left > 0;) {
    const int count = static_cast<int>(std::min(from.runLength(), to.runLength()));
    alignas(64) uint32_t fresh[kLanes];
    alignas(64) uint32_t held[kLanes];
    source.read(from.index(), count, fresh);
    target.read(to.index(), count, held);
    if (!std::equal(fresh, fresh + count, held) && isWithin(0, count)) {
      for (int i = 0; i < count; ++i) {
        if (fresh[i] != held[i] && isWithin(i, 1)) return true;
      }
    }
    from.advance(count);
    to.advance(count);
    left -= count;
  }
  return false;
}

void cutToSource(Box& source, Box& target) {
  const Box inside = source.clipped();
  // Axes of size 1 may have been squeezed away on either side. The others pair up in order.
  size_t partner = 0;
  bool pairs_up = !inside.isEmpty();
  for (size_t axis = 0; pairs_up && axis < source.size.size(); ++axis) {
    if (source.size[axis] == 1) continue;
    while (partner < target.size.size() && target.size[partner] == 1) ++partner;
    pairs_up = partner < target.size.size() && target.size[partner] == source.size[axis];
    if (!pairs_up) break;
    target.start[partner] += inside.start[axis] - source.start[axis];
    target.size[partner++] = inside.size[axis];
  }
  source = inside;
  if (pairs_up) return;
  std::ranges::fill(source.size, 0);
  std::ranges::fill(target.size, 0);
}

bool cutPadding(Box& source, Box& target) {
  for (const auto& [box, other] : {std::pair(&source, &target), {&target, &source}}) {
    for (size_t back = 1; back <= box->size.size(); ++back) {
      const size_t axis = box->size.size() - back;
      const int64_t held = box->buffer().type.shape[axis] - box->start[axis];
      if (box->size[axis] <= held) continue;
      if (back > other->size.size() || other->size[other->size.size() - back] != box->size[axis])
        return false;
      box->size[axis] = other->size[other->size.size() - back] = held;
    }
  }
  return true;
}

Box::Pieces Box::pieces() const {
  const isa::Buffer& buffer = this->buffer();
  const Shape& shape = buffer.type.shape;
  // Goes through the levels of the tiled layout from the innermost outwards. Once the box covers
  // only part of a level, each further level multiplies the number of pieces.
  Pieces pieces;
  const auto level = [&](int64_t covered, int64_t whole) {
    if (pieces.stride_ratio > 1) pieces.count *= covered;
    if (pieces.count == 1)
      pieces.stride_ratio *=
          std::max(static_cast<double>(whole) / static_cast<double>(covered), 1.0);
  };
  const auto tiles = [&](size_t axis, int64_t tile) {
    level(ceilDiv(start[axis] + size[axis], tile) - start[axis] / tile, ceilDiv(shape[axis], tile));
  };
  size_t axis = shape.size();
  if (buffer.tiling.axes == 2) {
    level(size[axis - 2], std::min<int64_t>(buffer.tiling.rows, shape[axis - 2]));
    tiles(--axis, kLanes);
    tiles(--axis, buffer.tiling.rows);
  }
  while (axis-- > 0) level(size[axis], shape[axis]);
  return pieces;
}

std::string Box::str() const {
  std::string text = buffer().name + "[";
  for (size_t axis = 0; axis < start.size(); ++axis) {
    text += fmt::format("{}{}:{}", axis ? ", " : "", start[axis], start[axis] + size[axis]);
  }
  return text + "] of " + buffer().type.str();
}

bool Box::overlaps(const Box& other) const {
  if (storage != other.storage) return false;
  if (view != other.view) return shareAnElement(*this, other);
  for (size_t axis = 0; axis < start.size(); ++axis) {
    if (std::max(start[axis], other.start[axis]) >=
        std::min(start[axis] + size[axis], other.start[axis] + other.size[axis]))
      return false;
  }
  return true;
}

bool Box::contains(const Box& other) const {
  if (storage != other.storage || view != other.view) return false;
  for (size_t axis = 0; axis < start.size(); ++axis) {
    if (other.start[axis] < start[axis] ||
        other.start[axis] + other.size[axis] > start[axis] + size[axis])
      return false;
  }
  return true;
}

Shape Box::unitShape() const {
  const isa::Buffer& buffer = this->buffer();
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

Shape Box::addressCounts() const {
  Shape counts = unitShape();
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    const int64_t unit = counts[axis];
    counts[axis] =
        size[axis] == 0 ? 0 : ceilDiv(start[axis] + size[axis], unit) - start[axis] / unit;
  }
  return counts;
}

int64_t Box::addressOf(const Index& index) const {
  return buffer().space == isa::Space::kVmem ? buffer().placeOf(index).line
                                             : flatten(index, buffer().type.shape);
}

void Box::forEachRange(const std::function<void(int64_t, int64_t)>& visit) const {
  Shape counts = addressCounts();
  const int64_t count = product(counts);
  if (count == 0) return;
  if (view && view->space != isa::Space::kVmem) {
    for (const auto& [first, end] : intervalsOf(*this)) visit(first, end);
    return;
  }
  Index index = start;
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] += size[axis] - 1;
  if (const int64_t first = addressOf(start); addressOf(index) == first + count - 1)
    return visit(first, first + count);

  const int64_t run = buffer().space == isa::Space::kVmem ? 1 : std::exchange(counts.back(), 1);
  const Shape unit = unitShape();
  forEachIndex(counts, [&](const Index& step) {
    for (size_t axis = 0; axis < unit.size(); ++axis)
      index[axis] = start[axis] + step[axis] * unit[axis];
    const int64_t first = addressOf(index);
    visit(first, first + run);
  });
}

}  // namespace tpusim::sim
