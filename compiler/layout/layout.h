// The `layout` folder decides where the elements of each vector are in vregs. This header is the
// layout itself, built on linear_map.h. requirements.h has the layouts that memory and the MXU
// dictate, and views.h those in which reshapes and slices are free. assign_layouts.cc uses both to
// give every vector a layout, and inserts a relayout where two operations disagree.
//
// Two axes of the vector, its *rows* and *columns*, lie inside vregs; every other axis counts whole
// vregs. A vreg holds a *window* of rows by columns, and a linear map over F2 takes a position in
// the vreg (lane, then slot, then sublane bits) to a coordinate in the window. Writing r1 for the
// coordinate (2, 0) and c7 for (0, 128), with the lanes always c0..c6:
//
//     f32 in tiles of (8, 128)     slot()    sublane(r0,r1,r2)    window 8 x 128
//     bf16 in tiles of (16, 128)   slot(r0)  sublane(r1,r2,r3)    window 16 x 128
//     bf16 in tiles of (8, 128)    slot(r0)  sublane(r1,r2,c7)    window 8 x 256
//     f32 in tiles of (1, 128)     slot()    sublane(c7,c8,c9)    window 1 x 1024
//     a sum over rows              slot()    sublane(0,0,0)       window 1 x 128, replicated
//
// Addition carries, which XOR cannot express, so offsets stay outside the map: element (r, c) has
// the coordinate (r, c) + offsets, counted from the first vreg. What lies around the vector in its
// vregs is garbage.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/layout/linear_map.h"
#include "isa/shape.h"

namespace tpusim::compiler {

/// Positions in a pair of rows and columns.
enum Direction : uint8_t { kRows, kColumns };
using Pair = std::array<int, 2>;

/// Stands for an axis of size 1 that the vector does not have. Layouts never name a real axis of
/// size 1, so adding or dropping one changes nothing.
constexpr int kNoAxis = -1;

struct Layout {
  int bits = 32;
  Pair axes = {kNoAxis, kNoAxis};
  Pair offsets = {0, 0};
  LinearMap map;

  /// The map of `count` consecutive rows or columns.
  static LinearMap run(Direction direction, int count);
  /// Tiles of `tile_rows` by 128, side by side until the vreg is full.
  static Layout tiled(int bits, int sublanes, int tile_rows, Pair axes);
  /// One tile to a vreg, as the MXU and the XLU need it.
  static Layout native(int bits, int sublanes, Pair axes) {
    return tiled(bits, sublanes, sublanes * 32 / bits, axes);
  }
  /// The last two axes of `shape` as rows and columns.
  static Pair uprightAxes(const Shape& shape);

  /// How many strips, which are rows of 128 elements, a vreg holds. Strip `sublane * packing +
  /// slot` is that slot of each word of that sublane.
  int strips() const;
  int sublanes() const { return strips() * bits / 32; }
  int slotBits() const;
  int window(Direction direction) const;
  bool isReplicated(Direction direction) const;
  bool isReplicated() const { return isReplicated(kRows) || isReplicated(kColumns); }
  /// Whether it is a `tiled` layout, or a replicated native one. Only those stay valid through
  /// packing and unpacking.
  bool isRegular() const { return *this == atWidth(bits); }

  /// The coordinate in the window of a strip's first lane.
  Pair coordinateOf(int strip) const;
  /// A coordinate as an output of `map`.
  static uint32_t encode(Pair coordinate);

  /// The layout adapted to a shape: axes of size 1 are dropped, and the offsets are reduced to lie
  /// inside the window.
  Layout fittedTo(const Shape& shape) const;
  /// The layout in which all rows, or all columns, of a vreg hold the same values. A reduction of a
  /// native layout gives it.
  Layout replicated(Direction direction) const;
  /// The layout after unpacking or packing, which keep the order of the strips. Packing may choose
  /// taller tiles if this layout is native.
  Layout resized(int new_bits, int tile_rows) const;
  /// The same, with tiles no taller than they are.
  Layout atWidth(int new_bits) const { return resized(new_bits, window(kRows)); }

  /// Such as "axes(0,1) offsets(0,0) slot(r0) sublane(r1,r2,c7) lane(c0..c6)".
  std::string str() const;
  /// Empty unless the text is a layout that the planner can work with.
  static std::optional<Layout> parse(std::string_view text);
  /// The layout in Mosaic's notation of offsets and tiles, such as "{*,70},(8,128)", where `*`
  /// means replicated. ",T" follows if the last two axes are swapped. A layout that the notation
  /// cannot express is given as `str` gives it.
  std::string brief(const Shape& shape) const;
  static std::optional<Layout> parseBrief(std::string_view text, int bits, int sublanes,
                                          const Shape& shape);
  /// Whether a vector of this shape and width can have it.
  bool suits(const Shape& shape, int element_bits, int chip_sublanes) const {
    return bits == element_bits && sublanes() == chip_sublanes &&
           std::max(axes[kRows], axes[kColumns]) < std::ssize(shape);
  }

  bool operator==(const Layout&) const = default;
};

constexpr int kLaneBits = 7;

}  // namespace tpusim::compiler
