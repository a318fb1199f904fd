// Loads and stores.
#include "compiler/diagnostics.h"
#include "compiler/lower/addressing.h"
#include "compiler/lower/planner.h"
#include "compiler/types.h"

namespace tpusim::compiler {
namespace {

using isa::kLanes;

/// What one instruction reaches: sublane s at line `offset + s * stride`.
struct Lines {
  int64_t offset;
  int64_t stride;
  uint32_t sublanes;
};

/// The memory of one vreg.
struct Footprint {
  SmallVector<Lines, 1> lines;
  /// The elements of the vector, widened over the buffer's own padding, which any store may
  /// clobber.
  SmallVector<Rectangle, 8> cells;
  bool fills_lines = true;
  bool fills_words = true;
};

class VectorAccess {
 public:
  VectorAccess(Lowering& lowering, RefView view, const Tiles& tiles)
      : l_(lowering), view_(std::move(view)), tiles_(tiles), packing_(32 / tiles.layout().bits) {
    // With a constant start, the padding after the vector may be the buffer's own.
    const auto endsBuffer = [&](size_t back) {
      const ViewAxis& axis = view_.axes[view_.axes.size() - back];
      return axis.terms.empty() &&
             axis.offset + axis.size == view_.buffer.type.shape[view_.axes.size() - back];
    };
    ends_ = {view_.buffer.tiling.axes == 2 && endsBuffer(2), endsBuffer(1)};
    address_ = lineAddress(l_, view_);
  }

  Operand load(const Index& cell) {
    Operand vreg = imm(0);
    for (const Lines& lines : footprintOf(cell).lines)
      vreg = l_.integer(Alu::kOr, vreg, l_.emit(Opcode::kVLoad, operandsOf(lines)));
    return vreg;
  }

  /// `user_mask` is all ones for a plain store.
  void store(const Index& cell, Operand user_mask) {
    const Footprint footprint = footprintOf(cell);
    Operand value = tiles_.at(cell);
    Operand mask =
        footprint.fills_lines
            ? user_mask
            : l_.mask(Alu::kAnd, user_mask, l_.maskOf(tiles_.layout().bits, footprint.cells));
    // The chip masks whole words, so part of a word takes a load and a blend.
    if (packing_ > 1 && (!footprint.fills_words || user_mask != isa::kAllOnes)) {
      value = l_.select(std::exchange(mask, isa::kAllOnes), value, load(cell));
    }
    for (const Lines& lines : footprint.lines) {
      isa::Operands operands = operandsOf(lines);
      operands.push_back(value);
      if (mask != isa::kAllOnes) operands.push_back(mask);
      l_.emit(mask == isa::kAllOnes ? Opcode::kVStore : Opcode::kVStoreMasked, operands);
    }
  }

 private:
  isa::Operands operandsOf(const Lines& lines) const {
    return {address_.buffer, address_.base, imm(lines.offset), imm(lines.stride),
            imm(lines.sublanes)};
  }

  int64_t lineOf(const Index& element) const {
    Index index;
    for (const ViewAxis& axis : view_.axes)
      index.push_back(axis.offset + (axis.shown_as < 0 ? 0 : element[axis.shown_as] * axis.stride));
    return view_.buffer.placeOf(index).line;
  }

  static void addLine(SmallVector<Lines, 1>& groups, int sublane, int64_t line) {
    if (!groups.empty()) {
      Lines& last = groups.back();
      const int first = std::countr_zero(last.sublanes);
      const int64_t first_line = last.offset + first * last.stride;
      if (std::has_single_bit(last.sublanes) && (line - first_line) % (sublane - first) == 0) {
        last.stride = (line - first_line) / (sublane - first);
        last.offset = first_line - first * last.stride;
      }
      if (last.offset + sublane * last.stride == line) {
        last.sublanes |= 1U << sublane;
        return;
      }
    }
    groups.push_back({line - sublane, 1, 1U << sublane});
  }

  /// Whether an empty strip lies after the end of the buffer.
  bool isBufferPadding(const Index& cell, int strip) const {
    const auto origin = tiles_.originOf(cell, strip);
    return (ends_[kRows] && origin[kRows] >= tiles_.sizeAlong(kRows)) ||
           (ends_[kColumns] && origin[kColumns] >= tiles_.sizeAlong(kColumns));
  }

  Footprint footprintOf(const Index& cell) const {
    Footprint footprint;
    for (int sublane = 0; sublane < tiles_.layout().sublanes(); ++sublane) {
      std::optional<Rectangle> first;
      bool uniform = true;
      for (int number = sublane * packing_; number < (sublane + 1) * packing_; ++number) {
        const std::optional<Strip> strip = tiles_.stripAt(cell, number);
        if (!strip) {
          uniform = uniform && isBufferPadding(cell, number);
          continue;
        }
        const Rectangle lanes{number, number + 1, strip->first_lane,
                              ends_[kColumns] ? kLanes : strip->end_lane};
        if (!first) addLine(footprint.lines, sublane, lineOf(strip->first));
        first = first.value_or(lanes);
        uniform =
            uniform && first->first_lane == lanes.first_lane && first->end_lane == lanes.end_lane;
        footprint.cells.push_back(lanes);
      }
      if (!first) continue;
      footprint.fills_words = footprint.fills_words && uniform;
      footprint.fills_lines =
          footprint.fills_lines && uniform && first->end_lane - first->first_lane == kLanes;
    }
    return footprint;
  }

  Lowering& l_;
  RefView view_;
  const Tiles& tiles_;
  int packing_;
  std::array<bool, 2> ends_{};
  Address address_;
};

void lowerScalarAccess(Lowering& l, Operation* op, const Access& access) {
  if (access.view.buffer.space != isa::Space::kSmem)
    unsupported(op, "a scalar access outside SMEM");
  const Address address = elementAddress(l, access.view);
  isa::Operands operands{address.buffer, address.base, imm(address.offset)};
  if (!access.is_store) return l.bind(access.value, l.emit(Opcode::kSLoad, operands));
  operands.push_back(l.operand(access.value));
  l.emit(Opcode::kSStore, operands);
}

}  // namespace

bool lowerAccess(Lowering& lowering, Operation* op) {
  const std::optional<Access> access = accessOf(op);
  if (!access) return false;
  if (isMask(access->value.getType())) unsupported(op, "booleans in memory");
  if (fileOf(access->value.getType()) == Kind::kScalar) {
    lowerScalarAccess(lowering, op, *access);
  } else if (access->is_store) {
    const Tiles& value = lowering.tiles(access->value);
    const Tiles masks = access->mask
                            ? narrowMasks(lowering, lowering.tiles(access->mask), value.layout())
                            : Tiles(value.shape(), value.layout(), isa::kAllOnes);
    VectorAccess memory(lowering, access->view, value);
    forEachIndex(value.grid(), [&](const Index& cell) { memory.store(cell, masks.at(cell)); });
  } else {
    Tiles result = lowering.resultOf(op);
    VectorAccess memory(lowering, access->view, result);
    result.generate([&](const Index& cell) { return memory.load(cell); });
    lowering.bind(access->value, result);
  }
  return true;
}

}  // namespace tpusim::compiler
