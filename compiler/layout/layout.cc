#include "compiler/layout/layout.h"

#include <algorithm>

namespace tpusim::compiler {
namespace {

/// A coordinate has its column in the low half of a word, and its row in the high half.
constexpr int kRowShift = LinearMap::kFieldBits;
constexpr uint32_t kLaneMask = (1 << kLaneBits) - 1;

Pair decode(uint32_t coordinate) {
  return {static_cast<int>(coordinate >> kRowShift),
          static_cast<int>(coordinate % (1 << kRowShift))};
}

int log2Of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

}  // namespace

LinearMap Layout::run(Direction direction, int count) {
  return LinearMap::identity(log2Of(count), direction == kRows ? 1 : 0);
}

Layout Layout::tiled(int bits, int sublanes, int tile_rows, Pair axes) {
  const int tiles = sublanes * 32 / bits / tile_rows;
  return {bits,
          axes,
          {0, 0},
          run(kColumns, 1 << kLaneBits) * run(kRows, tile_rows) * run(kColumns, tiles)};
}

Pair Layout::uprightAxes(const Shape& shape) {
  const auto named = [&](int64_t axis) {
    return axis >= 0 && shape[axis] > 1 ? static_cast<int>(axis) : kNoAxis;
  };
  return {named(std::ssize(shape) - 2), named(std::ssize(shape) - 1)};
}

int Layout::strips() const { return 1 << (map.bases().size() - kLaneBits); }

int Layout::slotBits() const { return log2Of(32 / bits); }

int Layout::window(Direction direction) const { return decode(map.reach())[direction] + 1; }

bool Layout::isReplicated(Direction direction) const {
  return (map.freeBits() & (direction == kColumns ? kLaneMask : ~kLaneMask)) != 0;
}

Pair Layout::coordinateOf(int strip) const { return decode(map(strip << kLaneBits)); }

uint32_t Layout::encode(Pair coordinate) {
  return coordinate[kRows] << kRowShift | coordinate[kColumns];
}

Layout Layout::fittedTo(const Shape& shape) const {
  Layout fitted = *this;
  for (const Direction direction : {kRows, kColumns}) {
    if (axes[direction] != kNoAxis && shape[axes[direction]] == 1) fitted.axes[direction] = kNoAxis;
    fitted.offsets[direction] %= window(direction);
  }
  return fitted;
}

Layout Layout::replicated(Direction direction) const {
  const int strip_bits = map.inputBits() - kLaneBits;
  Layout result = *this;
  result.map = direction == kColumns
                   ? LinearMap::zeros(kLaneBits) * map.slice(kLaneBits, strip_bits)
                   : map.slice(0, kLaneBits) * LinearMap::zeros(strip_bits);
  result.axes[direction] = kNoAxis;
  result.offsets[direction] = 0;
  return result;
}

Layout Layout::resized(int new_bits, int tile_rows) const {
  const int new_strips = sublanes() * 32 / new_bits;
  const bool one_tile = isReplicated();
  Layout result =
      tiled(new_bits, sublanes(), one_tile ? new_strips : std::min(tile_rows, new_strips), axes);
  for (const Direction direction : {kRows, kColumns}) {
    result.offsets[direction] = offsets[direction] % result.window(direction);
    if (isReplicated(direction)) result = result.replicated(direction);
  }
  return result;
}

}  // namespace tpusim::compiler
