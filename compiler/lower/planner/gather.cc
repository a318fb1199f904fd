#include "compiler/lower/planner/gather.h"

#include "compiler/lower/planner/planner.h"
#include "compiler/lower/sequences/recipes.h"

namespace tpusim::compiler {
namespace {

using enum isa::Alu;

/// The vector with one more axis, along which each of its rows fills the sublanes of a vreg.
Tiles withRowsSpread(Emitter& e, const Tiles& source) {
  Shape shape = source.shape();
  Layout layout = source.layout();
  layout.axes[kRows] = static_cast<int>(shape.size());
  shape.push_back(layout.sublanes());
  return gather(e, shape, layout, [&](Index element) {
    element.pop_back();
    return Origin{&source, element, isa::TensorCore::kLanes};
  });
}

Operand wrapped(Emitter& e, Operand index, int64_t size) {
  if (std::has_single_bit(static_cast<uint64_t>(size)))
    return e.integer(kAnd, index, imm(size - 1));
  const Operand rest =
      recipes::divideIntegers(e, Kind::kVector, kRem, Format::kS32, index, imm(size));
  return e.select(e.integer(kLt, rest, imm(0)), e.integer(kAdd, rest, imm(size)), rest);
}

Tiles transposed(Emitter& e, const Tiles& tiles) {
  Layout layout = tiles.layout();
  std::swap(layout.axes[kRows], layout.axes[kColumns]);
  return relayout(e, tiles, layout);
}

}  // namespace

Tiles gather(Emitter& e, const Tiles& source, const Tiles& indices, int axis) {
  const bool along_lanes = axis == source.layout().axes[kColumns];
  const bool along_rows = axis == source.layout().axes[kRows];
  const bool avoids_gathers = e.method == MoveMethod::kThroughVmem;
  // No load moves a word to another lane.
  if (along_lanes && avoids_gathers)
    return transposed(e, gather(e, transposed(e, source), transposed(e, indices), axis));

  const bool by_rows =
      along_rows &&
      (avoids_gathers || !e.chip().vpu.features.contains(isa::Feature::kSublaneGather));
  const Tiles table = by_rows ? withRowsSpread(e, source) : source;
  const int64_t size = source.shape()[axis];
  const int64_t step = along_lanes || (along_rows && !by_rows)
                           ? source.layout().window(along_lanes ? kColumns : kRows)
                           : 1;
  Tiles result = indices;
  result.generate([&](Index cell) {
    const Operand index = size == step ? indices.at(cell) : wrapped(e, indices.at(cell), size);
    cell.resize(table.shape().size(), 0);
    Operand found;
    for (cell[axis] = 0; cell[axis] < table.grid()[axis]; ++cell[axis]) {
      const Operand here =
          step == 1 ? table.at(cell)
                    : e.compute(along_lanes ? Opcode::kVGatherLane : Opcode::kVGatherSublane,
                                {table.at(cell), index});
      found = found ? e.select(e.integer(kGe, index, imm(cell[axis] * step)), here, found) : here;
    }
    return found;
  });
  return result;
}

}  // namespace tpusim::compiler
