// Represents a vector as the grid of vregs that hold it in a given layout. A *strip* is one row of
// 128 elements of a vreg. A vreg of f32 has one strip in each sublane, and a vreg of bf16 has two.
#pragma once

#include <optional>
#include <vector>

#include "compiler/layout/layout.h"
#include "isa/instruction.h"

namespace tpusim::compiler {

/// The elements of the vector in one strip of one vreg.
struct Strip {
  Index first;  ///< The element in `first_lane`. Later lanes go on along the columns.
  int first_lane;
  int end_lane;
};

/// Where an element is.
struct Position {
  isa::Operand vreg;
  int strip;
  int lane;
};

class Tiles {
 public:
  /// The vregs start out as `fill`.
  Tiles(const Shape& shape, const Layout& layout, isa::Operand fill = isa::imm(0));

  const Shape& shape() const { return shape_; }
  const Layout& layout() const { return layout_; }
  /// How many vregs there are along each axis of the vector.
  const Shape& grid() const { return grid_; }
  int64_t sizeAlong(Direction direction) const {
    return layout_.axes[direction] == kNoAxis ? 1 : shape_[layout_.axes[direction]];
  }

  isa::Operand& at(const Index& cell) { return vregs[flatten(cell, grid_)]; }
  isa::Operand at(const Index& cell) const { return vregs[flatten(cell, grid_)]; }

  /// Sets each vreg to `make(cell)`.
  template <typename Make>
  void generate(Make&& make) {
    size_t next = 0;
    forEachIndex(grid_, [&](const Index& cell) { vregs[next++] = make(cell); });
  }

  /// The row and column of a strip's lane 0. They may lie outside the vector.
  std::array<int64_t, 2> originOf(const Index& cell, int strip) const;
  /// Empty if the strip is all padding. With replicated lanes, all 128 hold the one element.
  std::optional<Strip> stripAt(const Index& cell, int strip) const;
  /// Finds an element. A replicated layout holds it several times, and this returns the copy
  /// nearest to the strip `wanted`.
  Position find(const Index& element, int wanted = 0) const;

  /// In row-major order of the grid.
  std::vector<isa::Operand> vregs;

 private:
  Shape shape_;
  Layout layout_;
  Shape grid_;
  Pair window_;
  bool lanes_replicated_;
  int free_strip_bits_;
  LinearMap inverse_;
};

}  // namespace tpusim::compiler
