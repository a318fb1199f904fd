#include "compiler/lower/tiles.h"

#include <algorithm>

#include "isa/error.h"

namespace tpusim::compiler {
namespace {

/// The limit on one vector is 16 GiB of vregs, which is far beyond any VMEM.
constexpr double kMostVregs = 1 << 22;

}  // namespace

Tiles::Tiles(const Shape& shape, const Layout& layout, isa::Operand fill)
    : shape_(shape),
      layout_(layout),
      grid_(shape),
      window_{layout.window(kRows), layout.window(kColumns)},
      lanes_replicated_(layout.isReplicated(kColumns)),
      free_strip_bits_(static_cast<int>(layout.map.freeBits() >> kLaneBits)),
      inverse_(layout.map.pseudoInverse()) {
  for (const Direction direction : {kRows, kColumns}) {
    const int axis = layout.axes[direction];
    if (axis != kNoAxis)
      grid_[axis] = ceilDiv(layout.offsets[direction] + shape[axis], window_[direction]);
  }
  if (std::accumulate(grid_.begin(), grid_.end(), 1.0, std::multiplies<>()) > kMostVregs) {
    fail(ErrorKind::kUnsupported, "a vector takes more than {} vregs, which is tpusim's limit",
         kMostVregs);
  }
  vregs.assign(product(grid_), fill);
}

std::array<int64_t, 2> Tiles::originOf(const Index& cell, int strip) const {
  const Pair inside = layout_.coordinateOf(strip);
  std::array<int64_t, 2> origin{};
  for (const Direction direction : {kRows, kColumns}) {
    const int axis = layout_.axes[direction];
    origin[direction] = (axis == kNoAxis ? 0 : cell[axis] * window_[direction]) +
                        inside[direction] - layout_.offsets[direction];
  }
  return origin;
}

std::optional<Strip> Tiles::stripAt(const Index& cell, int strip) const {
  const auto [row, column] = originOf(cell, strip);
  const int64_t first = std::max<int64_t>(column, 0);
  const int64_t end = std::min(column + isa::TensorCore::kLanes, sizeAlong(kColumns));
  if (row < 0 || row >= sizeAlong(kRows) || first >= end) return std::nullopt;
  Strip result{cell, static_cast<int>(first - column),
               lanes_replicated_ ? isa::TensorCore::kLanes : static_cast<int>(end - column)};
  if (layout_.axes[kRows] != kNoAxis) result.first[layout_.axes[kRows]] = row;
  if (layout_.axes[kColumns] != kNoAxis) result.first[layout_.axes[kColumns]] = first;
  return result;
}

Position Tiles::find(const Index& element, int wanted) const {
  Index cell = element;
  Pair inside = layout_.offsets;
  for (const Direction direction : {kRows, kColumns}) {
    const int axis = layout_.axes[direction];
    if (axis == kNoAxis) continue;
    const int64_t coordinate = element[axis] + layout_.offsets[direction];
    cell[axis] = coordinate / window_[direction];
    inside[direction] = static_cast<int>(coordinate % window_[direction]);
  }
  const int position = static_cast<int>(inverse_(Layout::encode(inside)));
  return {at(cell), position >> kLaneBits | (wanted & free_strip_bits_),
          position % isa::TensorCore::kLanes};
}

}  // namespace tpusim::compiler
