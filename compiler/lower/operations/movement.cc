// Lowers the operations that only move elements. Each tells the planner where every element of its
// result comes from.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/layout/slices.h"
#include "compiler/layout/views.h"
#include "compiler/lower/lowering.h"
#include "compiler/lower/planner/assemble.h"
#include "compiler/lower/planner/gather.h"
#include "compiler/lower/planner/planner.h"

namespace tpusim::compiler {
namespace {

constexpr int kLanes = isa::TensorCore::kLanes;

/// Moves a vector whose axis i walks axis `sources[i]` of `source`, from `start` on. Along an axis
/// that walks none, the element repeats.
Tiles view(Lowering& l, const Tiles& source, const Tiles& result, const Shape& sources,
           const Index& start) {
  const Tiles oriented = orient(l, source, result.layout(), sources);
  const int columns = result.layout().axes[kColumns];
  const int64_t run = columns != kNoAxis && sources[columns] == kNoAxis ? kSameElement : kLanes;
  return gather(l, result.shape(), result.layout(), [&](const Index& element) {
    Origin origin{&oriented, start, run};
    for (size_t axis = 0; axis < sources.size(); ++axis) {
      if (sources[axis] != kNoAxis) origin.element[sources[axis]] += element[axis];
    }
    return origin;
  });
}

/// Pairs the axes of two shapes from the last, leaving out those of size 1 in `source`.
Shape trailingAxes(const Shape& source, size_t rank) {
  Shape sources(rank, kNoAxis);
  for (size_t back = 1; back <= std::min(rank, source.size()); ++back) {
    if (source[source.size() - back] > 1)
      sources[rank - back] = static_cast<int64_t>(source.size() - back);
  }
  return sources;
}

Index origin(const Tiles& tiles) { return Index(tiles.shape().size(), 0); }

void lowerSlice(Lowering& l, Operation* op) {
  const Tiles& source = l.tiles(op->getOperand(0));
  const Value value = op->getResult(0);
  const Slice slice = sliceOf(op);
  if (fileOf(value.getType()) != Kind::kScalar) {
    const Tiles result = l.resultOf(op);
    return l.bind(value, view(l, source, result, trailingAxes(slice.size, result.shape().size()),
                              slice.start));
  }
  const int bits = source.layout().bits;
  const Tiles corner({}, Layout::native(bits, l.chip().sublanes, {kNoAxis, kNoAxis}));
  const Operand word = l.compute(Opcode::kVToScalar,
                                 {asWords(l, view(l, source, corner, {}, slice.start).vregs[0])});
  l.bind(value, l.scalar(Alu::kAnd, word, imm(isMask(value.getType()) ? 1 : isa::lowBits(bits))));
}

/// The last axis of more than one element.
int fastestAxis(const Shape& shape) {
  int axis = static_cast<int>(shape.size()) - 1;
  while (axis != kNoAxis && shape[axis] == 1) --axis;
  return axis;
}

Tiles reshape(Lowering& l, const Tiles& source, Tiles result) {
  if (reshaped(source.layout(), source.shape(), result.shape()) == result.layout()) {
    result.vregs = source.vregs;
    return result;
  }
  if (regrouped(source.layout(), source.shape(), result.shape()) == result.layout())
    return renamed(source, result.shape(), result.layout());
  // Consecutive elements stay together along the fastest axes, so those are the ones to pair.
  const int from = fastestAxis(source.shape());
  const int to = fastestAxis(result.shape());
  Shape sources(result.shape().size(), kNoAxis);
  if (to != kNoAxis) sources[to] = from;
  const Tiles oriented = orient(l, source, result.layout(), sources);
  const bool runs = to != kNoAxis && to == result.layout().axes[kColumns];
  return gather(l, result.shape(), result.layout(), [&](const Index& element) {
    const Index index = unflatten(flatten(element, result.shape()), source.shape());
    return Origin{&oriented, index, runs ? source.shape()[from] - index[from] : 1};
  });
}

/// The distance by which a roll moves elements: `amount`, plus `stride` for each index along
/// `axis`.
struct Shift {
  int64_t amount = 0;
  int64_t stride = 0;
  int axis = 0;
};

/// Joins `parts` along `axis`, and rolls the whole.
Tiles join(Lowering& l, ValueRange parts, const Tiles& result, int axis, Shift shift = {}) {
  std::vector<Tiles> oriented;
  std::vector<int64_t> ends;
  for (const Value part : parts) {
    const Tiles& tiles = l.tiles(part);
    oriented.push_back(
        orient(l, tiles, result.layout(), trailingAxes(tiles.shape(), tiles.shape().size())));
    ends.push_back((ends.empty() ? 0 : ends.back()) + tiles.shape()[axis]);
  }
  const int64_t total = ends.back();
  return gather(l, result.shape(), result.layout(), [&](const Index& element) {
    const int64_t distance = shift.amount + shift.stride * element[shift.axis];
    const int64_t position = ((element[axis] - distance) % total + total) % total;
    const size_t part = llvm::upper_bound(ends, position) - ends.begin();
    Origin from{&oriented[part], element,
                axis == result.layout().axes[kColumns] ? ends[part] - position : kLanes};
    if (shift.stride != 0 && shift.axis == result.layout().axes[kColumns]) from.run = 1;
    from.element[axis] = position - (part == 0 ? 0 : ends[part - 1]);
    return from;
  });
}

/// Rolls by less than 128 along columns that fill their vregs: each lane is rotated, and those that
/// wrapped round come from the 128 columns before.
Tiles rollLanes(Lowering& l, Tiles tiles, Operand amount) {
  for (Operand& vreg : tiles.vregs) vreg = l.compute(Opcode::kVRotLane, {asWords(l, vreg), amount});
  const int axis = tiles.layout().axes[kColumns];
  const int64_t size = tiles.shape()[axis];
  Tiles result = gather(l, tiles.shape(), tiles.layout(), [&](const Index& element) {
    Origin before{&tiles, element, kLanes};
    before.element[axis] = (element[axis] + size - kLanes) % size;
    return before;
  });
  const Operand lane = l.integer(Alu::kAnd, l.compute(Opcode::kVLaneSeq, {}), imm(kLanes - 1));
  const Operand wrapped = l.integer(Alu::kLt, lane, splat(l, amount, 32));
  for (const auto [vreg, own] : llvm::zip(result.vregs, tiles.vregs))
    vreg = l.select(wrapped, vreg, own);
  return result;
}

Tiles move(Lowering& l, Operation* op) {
  const Tiles& source = l.tiles(op->getOperand(0));
  Tiles result = l.resultOf(op);
  return llvm::TypeSwitch<Operation*, Tiles>(op)
      .Case([&](tpu::RelayoutOp) { return relayout(l, source, result.layout()); })
      .Case([&](vector::ShapeCastOp) { return reshape(l, source, result); })
      .Case([&](vector::BroadcastOp) {
        return view(l, source, result, trailingAxes(source.shape(), result.shape().size()),
                    origin(source));
      })
      .Case([&](tpu::TransposeOp transpose) {
        const ArrayRef<int64_t> axes = transpose.getPermutation();
        return view(l, source, result, Shape(axes.begin(), axes.end()), origin(source));
      })
      .Case([&](tpu::ConcatenateOp concatenate) {
        return join(l, op->getOperands(), result, static_cast<int>(concatenate.getDimension()));
      })
      .Case([&](tpu::RotateOp rotate) {
        const Operand amount = l.operand(rotate.getAmount());
        if (!amount.isImmediate())
          return rollLanes(l, relayout(l, source, result.layout()), amount);
        return join(l, op->getOperands().take_front(), result, rotate.getDimension(),
                    {amount.asSigned(), rotate.getStride().value_or(0),
                     rotate.getStrideDimension().value_or(0)});
      })
      .Case([&](tpu::GatherOp pick) {
        return gather(l, source, l.tiles(pick.getIndices()), pick.getDimensions()[0]);
      })
      .Default([&](Operation* /*bitcast*/) {
        result.vregs = source.vregs;
        return result;
      });
}

}  // namespace

bool lowerMovement(Lowering& lowering, Operation* op) {
  if (llvm::isa<vector::ExtractOp, vector::ExtractStridedSliceOp>(op)) {
    lowerSlice(lowering, op);
  } else if (llvm::isa<tpu::RelayoutOp, vector::ShapeCastOp, vector::BroadcastOp, tpu::TransposeOp,
                       tpu::ConcatenateOp, tpu::RotateOp, tpu::BitcastOp, tpu::GatherOp>(op)) {
    // The load before this reshape may already have produced the reshaped vector; see
    // `reshapeReadBy`.
    if (!lowering.isBound(op->getResult(0))) lowering.bind(op->getResult(0), move(lowering, op));
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
