#include "compiler/lower/planner/planner.h"

#include <algorithm>

#include "compiler/lower/planner/assemble.h"
#include "compiler/lower/sequences/packing.h"

namespace tpusim::compiler {
namespace {

constexpr int kLanes = isa::TensorCore::kLanes;

Shape identityAxes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The pieces of one vreg of the result.
void collectPieces(const Tiles& result, const Index& cell, Route route,
                   std::vector<Piece>& pieces) {
  const int columns = result.layout().axes[kColumns];
  const bool replicates = result.layout().isReplicated(kColumns);
  for (int number = 0; number < result.layout().strips(); ++number) {
    std::optional<Strip> strip = result.stripAt(cell, number);
    while (strip && strip->first_lane < strip->end_lane) {
      const Origin origin = route(strip->first);
      const Position from = origin.source->find(origin.element, number);
      const bool uniform = origin.source->layout().isReplicated(kColumns);
      const bool spreads = replicates || origin.run == kSameElement;
      int64_t count = strip->end_lane - strip->first_lane;
      if (!spreads) count = std::min<int64_t>({count, origin.run, kLanes - from.lane});

      LaneMove move;
      if (!uniform && spreads && count > 1) {
        move = {.broadcasts = true, .lanes = from.lane};
      } else if (!uniform) {
        move.lanes = (strip->first_lane - from.lane + kLanes) % kLanes;
      }
      const int end = strip->first_lane + static_cast<int>(count);
      pieces.push_back({number, strip->first_lane, end, from.vreg, from.strip, move});
      strip->first_lane = end;
      if (columns != kNoAxis) strip->first[columns] += count;
    }
  }
}

/// Exchanges the rows and the columns of a native layout without offsets, 128 by 128 words at a
/// time. Packed elements cross the XLU a word each.
Tiles transposeOnXlu(Emitter& emitter, const Tiles& source) {
  const Layout& from = source.layout();
  const int sublanes = from.sublanes();
  const Pair axes = {from.axes[kColumns], from.axes[kRows]};
  if (from.bits < 32) {
    const Format codes = isa::integerFormat(from.bits, false);
    const Tiles words =
        widen(emitter, source, Layout::native(32, sublanes, from.axes), codes, Format::kU32);
    return narrow(emitter, transposeOnXlu(emitter, words),
                  Layout::native(from.bits, sublanes, axes), Format::kU32, codes);
  }

  Tiles result(source.shape(), Layout::native(32, sublanes, axes));
  const int64_t height = kLanes / sublanes;
  Shape blocks = source.grid();
  if (from.axes[kRows] != kNoAxis) blocks[from.axes[kRows]] = result.grid()[from.axes[kRows]];
  // The cells of the vregs that a block has along the rows of `tiles`.
  const auto cellsOf = [&](const Tiles& tiles, const Index& block) {
    const int axis = tiles.layout().axes[kRows];
    if (axis == kNoAxis) return std::vector<Index>{block};
    std::vector<Index> cells;
    for (int64_t i = block[axis] * height;
         i < std::min((block[axis] + 1) * height, tiles.grid()[axis]); ++i) {
      cells.emplace_back(block)[axis] = i;
    }
    return cells;
  };
  int unit = 0;
  forEachIndex(blocks, [&](const Index& block) {
    const std::vector<Index> inputs = cellsOf(source, block);
    const std::vector<Index> outputs = cellsOf(result, block);
    // An XLU takes as long over a few rows as over all 128, so the missing ones are fed as zeros.
    for (int64_t i = 0; i < height; ++i) {
      isa::Operands operands{i < std::ssize(inputs) ? asWords(emitter, source.at(inputs[i]))
                                                    : imm(0)};
      const bool is_last = i + 1 == height;
      if (is_last) operands.push_back(imm(std::ssize(outputs)));
      emitter.emit(is_last ? Opcode::kVXposeEnd : Opcode::kVXpose, operands, Format::kNone, unit);
    }
    for (const Index& cell : outputs) {
      result.at(cell) = emitter.emit(Opcode::kPopTranspose, {}, Format::kNone, unit);
    }
    unit = (unit + 1) % emitter.chip().xlus;
  });
  return result;
}

/// Finds in `source` the first element that `result` holds in the strips `[first, end)`.
std::optional<Position> firstHeld(const Tiles& result, const Index& cell, int first, int end,
                                  const Tiles& source) {
  for (int number = first; number < end; ++number) {
    if (const std::optional<Strip> strip = result.stripAt(cell, number))
      return source.find(strip->first);
  }
  return std::nullopt;
}

Tiles narrowWith(const Tiles& source, const Layout& layout,
                 llvm::function_ref<Operand(std::span<const Operand>)> join) {
  Tiles result(source.shape(), layout);
  const int height = source.layout().strips();
  std::vector<Operand> parts;
  result.generate([&](const Index& cell) {
    parts.clear();
    for (int first = 0; first < layout.strips(); first += height) {
      const auto held = firstHeld(result, cell, first, first + height, source);
      parts.push_back(held ? held->vreg : imm(0));
    }
    return join(parts);
  });
  return result;
}

}  // namespace

Tiles gather(Emitter& emitter, const Shape& shape, const Layout& layout, Route route) {
  Tiles result(shape, layout);
  std::vector<std::vector<Piece>> pieces;
  pieces.reserve(result.vregs.size());
  forEachIndex(result.grid(), [&](const Index& cell) {
    collectPieces(result, cell, route, pieces.emplace_back());
  });
  result.vregs = assemble(emitter, layout.bits, pieces);
  return result;
}

Tiles orient(Emitter& emitter, const Tiles& source, const Layout& result, const Shape& sources) {
  const int current = source.layout().axes[kColumns];
  int wanted =
      result.axes[kColumns] == kNoAxis ? kNoAxis : static_cast<int>(sources[result.axes[kColumns]]);
  if (wanted != kNoAxis && source.shape()[wanted] == 1) wanted = kNoAxis;
  // No transpose is needed if the result does not run along the source's lanes at all, since it
  // then picks only one lane.
  if (wanted == current || (wanted == kNoAxis && std::ranges::count(sources, current) == 0))
    return source;
  const Layout before = Layout::native(result.bits, result.sublanes(), {wanted, current});
  return transposeOnXlu(emitter, relayout(emitter, source, before));
}

Tiles relayout(Emitter& emitter, const Tiles& source, const Layout& layout) {
  if (source.layout() == layout) return source;
  const Tiles oriented = orient(emitter, source, layout, identityAxes(source.shape().size()));
  return gather(emitter, source.shape(), layout,
                [&](const Index& element) { return Origin{&oriented, element, kLanes}; });
}

Tiles renamed(const Tiles& source, const Shape& shape, const Layout& layout) {
  Tiles result(shape, layout);
  result.generate([&](const Index& cell) {
    for (int number = 0; number < layout.strips(); ++number) {
      if (const std::optional<Strip> strip = result.stripAt(cell, number))
        return source.find(unflatten(flatten(strip->first, shape), source.shape())).vreg;
    }
    return imm(0);
  });
  return result;
}

Tiles widen(Emitter& emitter, const Tiles& source, const Layout& layout, Format from, Format to) {
  Tiles result(source.shape(), layout);
  result.generate([&](const Index& cell) {
    const auto held = firstHeld(result, cell, 0, layout.strips(), source);
    if (!held) return imm(0);
    return unpack(emitter, held->vreg, held->strip / layout.strips(), from, to);
  });
  return result;
}

Tiles narrow(Emitter& emitter, const Tiles& source, const Layout& layout, Format from, Format to) {
  return narrowWith(source, layout,
                    [&](std::span<const Operand> parts) { return pack(emitter, parts, from, to); });
}

Tiles narrowMasks(Emitter& emitter, const Tiles& source, const Layout& layout) {
  return narrowWith(source, layout,
                    [&](std::span<const Operand> parts) { return packMasks(emitter, parts); });
}

}  // namespace tpusim::compiler
