// Lowers loads and stores of VMEM and SMEM. For each vreg of a vector, it finds the lines that hold
// its elements, and covers them with the fewest strided accesses.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/layout/requirements.h"
#include "compiler/lower/operations/addressing.h"
#include "compiler/lower/planner/assemble.h"
#include "compiler/lower/planner/lines.h"
#include "compiler/lower/planner/planner.h"

namespace tpusim::compiler {
namespace {

constexpr int kLanes = isa::TensorCore::kLanes;

/// The lines of memory that one vreg of an access touches.
struct Footprint {
  StridedAccesses reaches;
  /// The parts of the vreg to access. They include the buffer's own padding, which any store may
  /// overwrite.
  SmallVector<Rectangle, 8> cells;
  bool fills_lines = true;
  bool fills_words = true;
};

class VectorAccess {
 public:
  /// `tiles` has the elements of `shape` in row-major order, but may have another shape itself.
  VectorAccess(Lowering& lowering, RefView view, const Tiles& tiles, Shape shape)
      : l_(lowering),
        view_(std::move(view)),
        tiles_(tiles),
        shape_(std::move(shape)),
        packing_(32 / tiles.layout().bits) {
    // With a constant start, the padding after the vector may be the buffer's own.
    const auto endsBuffer = [&](size_t back) {
      const ViewAxis& axis = view_.axes[view_.axes.size() - back];
      return axis.terms.empty() &&
             axis.offset + axis.size == view_.buffer.type.shape[view_.axes.size() - back];
    };
    ends_ = {view_.buffer.tiling.axes == 2 && endsBuffer(2), endsBuffer(1)};
    address_ = lineAddress(l_, view_);
  }

  Operand load(const Index& cell) { return port().load(footprintOf(cell).reaches); }

  /// Loads the same lines only once, however often a stride of 0 repeats them.
  Operand loadOnce(const Index& cell) {
    const StridedAccesses reaches = footprintOf(cell).reaches;
    Operand& vreg = loaded_[reaches];
    return vreg ? vreg : vreg = port().load(reaches);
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
    port().store(footprint.reaches, value, mask);
  }

 private:
  LinePort port() const { return {l_, address_.buffer, address_.base}; }

  int64_t lineOf(Index element) const {
    if (shape_ != tiles_.shape()) element = unflatten(flatten(element, tiles_.shape()), shape_);
    Index index;
    for (const ViewAxis& axis : view_.axes)
      index.push_back(axis.offset + (axis.shown_as < 0 ? 0 : element[axis.shown_as] * axis.stride));
    return view_.buffer.placeOf(index).line;
  }

  /// Whether an empty strip lies after the end of the buffer.
  bool isBufferPadding(const Index& cell, int strip) const {
    const auto origin = tiles_.originOf(cell, strip);
    return (ends_[kRows] && origin[kRows] >= tiles_.sizeAlong(kRows)) ||
           (ends_[kColumns] && origin[kColumns] >= tiles_.sizeAlong(kColumns));
  }

  Footprint footprintOf(const Index& cell) const {
    Footprint footprint;
    LineMap lines(tiles_.layout().sublanes());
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
        if (!first) lines[sublane] = lineOf(strip->first);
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
    footprint.reaches = cover(lines, l_.chip());
    return footprint;
  }

  Lowering& l_;
  RefView view_;
  const Tiles& tiles_;
  Shape shape_;
  int packing_;
  std::array<bool, 2> ends_{};
  Address address_;
  std::map<StridedAccesses, Operand> loaded_;
};

/// An access whose strides skip lanes or slots. It accesses all the elements in between as well,
/// and the planner picks out or spreads out the ones that are meant.
class GappedAccess {
 public:
  GappedAccess(Lowering& lowering, const Access& access, Operation* op)
      : l_(lowering),
        hull_(withoutGaps(access.view)),
        shape_(shapeOf(access.value.getType())),
        steps_(shape_.size(), 1),
        layout_(layoutOfAccess(hull_, lowering.chip().sublanes, op)) {
    for (const auto [axis, whole] : llvm::zip(access.view.axes, hull_.axes)) {
      if (axis.stride == whole.stride) continue;
      if (axis.stride == 0) unsupported(op, "a stride of 0 inside a line");
      shape_[axis.shown_as] = whole.size;
      steps_[axis.shown_as] = axis.stride;
    }
  }

  const RefView& hull() const { return hull_; }
  Tiles blank() const { return {shape_, layout_}; }

  Tiles pick(const Tiles& whole, const Tiles& result) const {
    return gather(l_, result.shape(), result.layout(), [&](Index element) {
      for (size_t axis = 0; axis < element.size(); ++axis) element[axis] *= steps_[axis];
      return Origin{&whole, element, run()};
    });
  }

  /// Spreads the elements to their strided positions, with zeros in the gaps.
  Tiles spread(const Tiles& part) const {
    const Tiles zeros = blank();
    return gather(l_, shape_, layout_, [&](const Index& element) {
      Origin origin{&part, element, run()};
      for (size_t axis = 0; axis < element.size(); ++axis) {
        if (element[axis] % steps_[axis] != 0) return Origin{&zeros, element, run()};
        origin.element[axis] /= steps_[axis];
      }
      return origin;
    });
  }

 private:
  int64_t run() const { return steps_.back() == 1 ? kLanes : 1; }

  Lowering& l_;
  RefView hull_;
  Shape shape_;
  Shape steps_;
  Layout layout_;
};

Tiles load(Lowering& l, const RefView& view, Tiles result, const Shape& shape) {
  announceLoad(l, view);
  VectorAccess memory(l, view, result, shape);
  const bool repeats = llvm::any_of(view.axes, [](const ViewAxis& it) { return it.stride == 0; });
  result.generate(
      [&](const Index& cell) { return repeats ? memory.loadOnce(cell) : memory.load(cell); });
  return result;
}

void store(Lowering& l, const RefView& view, const Tiles& value, const Tiles& masks) {
  requireInBounds(l, view);
  VectorAccess memory(l, view, value, value.shape());
  forEachIndex(value.grid(),
               [&](const Index& cell) { memory.store(cell, asMask(l, masks.at(cell))); });
}

void lowerLoad(Lowering& l, Operation* op, const Access& access) {
  const Shape shape = shapeOf(access.value.getType());
  if (vector::ShapeCastOp reshape = reshapeReadBy(op, l.chip().sublanes)) {
    const Tiles result = l.resultOf(reshape);
    const Layout& layout = result.layout();
    if (layout ==
        Layout::native(layout.bits, layout.sublanes(), Layout::uprightAxes(result.shape())))
      return l.bind(reshape, load(l, access.view, result, shape));
  }
  if (!splitsLines(access.view))
    return l.bind(access.value, load(l, access.view, l.resultOf(op), shape));
  const GappedAccess gapped(l, access, op);
  const Tiles hull = gapped.blank();
  l.bind(access.value, gapped.pick(load(l, gapped.hull(), hull, hull.shape()), l.resultOf(op)));
}

void lowerStore(Lowering& l, Operation* op, const Access& access) {
  const Tiles& value = l.tiles(access.value);
  const Tiles masks = access.mask ? narrowMasks(l, l.tiles(access.mask), value.layout())
                                  : Tiles(value.shape(), value.layout(), isa::kAllOnes);
  if (!splitsLines(access.view)) return store(l, access.view, value, masks);
  const GappedAccess gapped(l, access, op);
  store(l, gapped.hull(), gapped.spread(value), gapped.spread(masks));
}

void lowerScalarAccess(Lowering& l, Operation* op, const Access& access) {
  if (access.view.buffer.space != isa::Space::kSmem)
    unsupported(op, "a scalar access outside SMEM");
  if (access.is_store) {
    requireInBounds(l, access.view);
  } else {
    announceLoad(l, access.view);
  }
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
  if (access->is_store) lowering.claimMemory(access->view);
  if (isMask(access->value.getType())) unsupported(op, "booleans in memory");
  if (fileOf(access->value.getType()) == Kind::kScalar) {
    lowerScalarAccess(lowering, op, *access);
  } else {
    if (access->is_store) {
      lowerStore(lowering, op, *access);
    } else {
      lowerLoad(lowering, op, *access);
    }
  }
  return true;
}

}  // namespace tpusim::compiler
