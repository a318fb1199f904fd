// Expands concatenation, padding, strided slices and bitcasts into slices and updates in place.
#include "compiler/program/expand/expansions.h"

namespace tpusim::program {
namespace {

/// `shape` with one axis split into two.
Sizes withAxisSplit(ArrayRef<int64_t> shape, int64_t axis, int64_t major, int64_t minor) {
  return joined({shape.take_front(axis), {major, minor}, shape.drop_front(axis + 1)});
}

/// Puts `gap` fillers after each element along an axis.
Value spread(ArrayBuilder& b, Value value, Value filler, int64_t axis, int64_t gap) {
  Sizes shape(shapeOf(value));
  const Sizes none(shape.size() + 1, 0);
  Sizes high = none;
  high[axis + 1] = gap;
  value = b.pad(b.reshape(value, withAxisSplit(shape, axis, shape[axis], 1)), filler, none, high);
  shape[axis] *= gap + 1;
  return b.reshape(value, shape);
}

}  // namespace

Values expandConcatenate(ArrayBuilder& b, hlo::ConcatenateOp op) {
  const auto axis = static_cast<int64_t>(op.getDimension());
  Value result = b.empty(shapeOf(op), elementOf(op));
  Sizes starts(rankOf(op), 0);
  for (const Value part : op.getInputs()) {
    if (countOf(part) > 0) result = b.update(result, part, starts);
    starts[axis] += shapeOf(part)[axis];
  }
  return {result};
}

Values expandPad(ArrayBuilder& b, hlo::PadOp op) {
  const ArrayRef<int64_t> shape = shapeOf(op);
  const Value background = b.broadcast(op.getPaddingValue(), shape);
  Value value = op.getInput();
  if (countOf(value) == 0) return {background};
  Sizes from;
  Sizes to;
  Sizes sizes;
  for (const auto [axis, low, gap] :
       llvm::enumerate(op.getEdgePaddingLow(), op.getInteriorPadding())) {
    if (gap > 0 && shapeOf(value)[axis] > 1)
      value = spread(b, value, op.getPaddingValue(), static_cast<int64_t>(axis), gap);
    from.push_back(std::max<int64_t>(-low, 0));
    to.push_back(std::max<int64_t>(low, 0));
    sizes.push_back(std::min(shapeOf(value)[axis] - from.back(), shape[axis] - to.back()));
    if (sizes.back() <= 0) return {background};
  }
  return {b.update(background, b.slice(value, from, sizes), to)};
}

/// Takes every nth element by folding the axis into rows of n, and keeping the first column.
Values expandStridedSlice(ArrayBuilder& b, hlo::SliceOp op) {
  if (llvm::all_of(op.getStrides(), [](int64_t stride) { return stride == 1; })) return {};
  Value value = op.getInput();
  for (const auto [number, start, stride, size] :
       llvm::enumerate(op.getStartIndices(), op.getStrides(), shapeOf(op))) {
    const auto axis = static_cast<int64_t>(number);
    if (stride == 1 || size == 1) {
      value = b.sliceAlong(value, axis, start, size);
      continue;
    }
    Sizes shape(shapeOf(value));
    shape[axis] = roundUp(shape[axis], stride);
    value =
        b.reshape(b.extend(value, shape), withAxisSplit(shape, axis, shape[axis] / stride, stride));
    value =
        b.sliceAlong(b.sliceAlong(value, axis, start / stride, size), axis + 1, start % stride, 1);
    shape[axis] = size;
    value = b.reshape(value, shape);
  }
  return {value};
}

/// In a bitcast between widths, the narrow side has one more axis, whose first index is the lowest
/// bits.
Values expandBitcast(ArrayBuilder& b, Operation* op) {
  const Value input = op->getOperand(0);
  const Value result = op->getResult(0);
  const unsigned from = elementOf(input).getIntOrFloatBitWidth();
  const unsigned to = elementOf(result).getIntOrFloatBitWidth();
  if (from == to && shapeOf(input) == shapeOf(result)) return {};
  const ArrayRef<int64_t> fields = shapeOf(from < to ? input : result);
  const unsigned narrow = std::min(from, to);
  if (narrow == 1 ||
      Sizes(fields) != joined({shapeOf(from < to ? result : input), std::max(from, to) / narrow}))
    failAt(op, ErrorKind::kInput, "the operand and the result must have the same bits");
  const auto last = static_cast<int64_t>(fields.size() - 1);
  const auto bits = [&](unsigned width) { return b.getIntegerType(width, /*isSigned=*/false); };
  const Value shifts = b.convert(b.map("multiply", b.iota(fields, last), narrow), bits(32));
  Value words = b.convert(b.bitcast(input, bits(from)), bits(32));
  words = from < to ? b.reduce("add", b.map("shift_left", {words, shifts}), last)
                    : b.map("shift_right_logical",
                            {b.broadcast(words, fields, sequence(0, last)), shifts});
  return {b.bitcast(b.convert(words, bits(to)), elementOf(result))};
}

}  // namespace tpusim::program
