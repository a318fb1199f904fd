// Expands reductions over windows, and cumulative reductions, into plain reductions.
#include "compiler/program/expand/expansions.h"

namespace tpusim::program {
namespace {

using hlo::Direction;

/// A cumulative reduction works in runs of this many elements, within which each position is
/// compared with every other.
constexpr int64_t kPrefixRun = 32;

/// Gives each element the combination of those up to it along the last axis.
class PrefixScan {
 public:
  PrefixScan(ArrayBuilder& builder, Value identity, ArrayBuilder::ScalarFunction combine,
             llvm::function_ref<Value(Value, Value)> combine_arrays)
      : b_(builder), identity_(identity), combine_(combine), combine_arrays_(combine_arrays) {}

  /// Scans an array [before, length, after] along its middle axis. Like XLA, it scans short runs,
  /// then scans their totals, and finally adds to each run the total of the runs before it.
  Value scan(Value array) {
    const auto [before, length, after] = sizesOf(array);
    const int64_t run = after == 1 ? kLanes : kPrefixRun;
    if (length <= run) return withinRuns(array, Direction::LE);
    const int64_t runs = ceilDiv(length, run);
    const Value padded = b_.pad(array, identity_, {0, 0, 0}, {0, runs * run - length, 0});
    const Value own =
        b_.reshape(withinRuns(b_.reshape(padded, {before * runs, run, after}), Direction::LE),
                   {before, runs, run, after});
    const Value totals = b_.reshape(b_.sliceAlong(own, 2, run - 1, 1), {before, runs, after});
    const Value earlier = runs <= run ? withinRuns(totals, Direction::LT)
                                      : b_.pad(scan(totals), identity_, {0, 1, 0}, {0, -1, 0});
    const Value whole = combine_arrays_(b_.broadcast(earlier, shapeOf(own), {0, 1, 3}), own);
    return b_.sliceAlong(b_.reshape(whole, shapeOf(padded)), 1, 0, length);
  }

 private:
  static std::array<int64_t, 3> sizesOf(Value array) {
    return {shapeOf(array)[0], shapeOf(array)[1], shapeOf(array)[2]};
  }

  Value withinRuns(Value array, Direction counts) {
    const auto [before, length, after] = sizesOf(array);
    const Sizes shape{before, length, length, after};
    const Value terms =
        b_.select(b_.compare(counts, b_.iota(shape, 1), b_.iota(shape, 2)),
                  b_.broadcast(array, shape, {0, 1, 3}), b_.broadcast(identity_, shape));
    return b_.reduce(terms, identity_, 1, combine_)[0];
  }

  ArrayBuilder& b_;
  Value identity_;
  ArrayBuilder::ScalarFunction combine_;
  llvm::function_ref<Value(Value, Value)> combine_arrays_;
};

/// Applies a function of scalars to each element of some arrays.
Value mapOver(ArrayBuilder& b, mlir::Region& function, ValueRange arrays) {
  const ArrayRef<int64_t> shape = shapeOf(arrays[0]);
  mlir::IRMapping values;
  values.map(function.getArguments(), arrays);
  const auto arrayFor = [&](Value scalar) {
    if (values.contains(scalar)) return values.lookup(scalar);
    return splatOf(scalar) ? b.splat(splatOf(scalar), shape) : b.broadcast(scalar, shape);
  };
  for (Operation& op : function.front().without_terminator()) {
    if (op.getNumResults() == 1 && splatOf(op.getResult(0))) continue;
    if (!isElementwise(&op)) compiler::unsupportedOperation(&op);
    for (const Value operand : op.getOperands()) values.map(operand, arrayFor(operand));
    Value result = b.clone(op, values)->getResult(0);
    result.setType(RankedTensorType::get(shape, elementOf(result)));
  }
  return arrayFor(function.front().back().getOperand(0));
}

/// If the windows describe a cumulative reduction, its axis. Each window is then everything up to
/// its element, or everything from it on.
std::optional<int64_t> cumulativeAxisOf(ArrayRef<WindowAxis> axes, ArrayRef<int64_t> shape) {
  std::optional<int64_t> found;
  for (const auto [number, axis] : llvm::enumerate(axes)) {
    const auto [low, high] = axis.padding;
    if (axis.stride != 1 || axis.dilation != 1 || axis.base_dilation != 1) return std::nullopt;
    if (axis.taps == 1 && low == 0 && high == 0) continue;
    if (found || axis.taps != shape[number] || std::min(low, high) != 0 ||
        low + high != axis.taps - 1)
      return std::nullopt;
    found = number;
  }
  return found;
}

Value expandCumulative(ArrayBuilder& b, hlo::ReduceWindowOp op, int64_t axis, bool is_reversed) {
  const auto oriented = [&](Value array) -> Value {
    return is_reversed ? hlo::ReverseOp::create(b, array.getType(), array, ArrayRef(axis)) : array;
  };
  const ArrayRef<int64_t> shape = shapeOf(op.getResult(0));
  const Value rows = b.reshape(
      oriented(op.getInputs()[0]),
      {countOf(shape.take_front(axis)), shape[axis], countOf(shape.drop_front(axis + 1))});
  const Value scanned =
      PrefixScan(
          b, op.getInits()[0], [&](ValueRange pair) { return b.apply(op.getBody(), pair); },
          [&](Value x, Value y) { return mapOver(b, op.getBody(), {x, y}); })
          .scan(rows);
  return oriented(b.reshape(scanned, shape));
}

/// The window axes of an operation that has only window sizes, strides and padding.
template <typename Op>
SmallVector<WindowAxis> windowAxesOf(Op op) {
  const size_t rank = op.getWindowDimensions().size();
  SmallVector<WindowAxis> axes;
  for (const auto [taps, stride, padding] :
       llvm::zip(op.getWindowDimensions(), hlo::stepsOf(op.getWindowStridesAttr(), rank),
                 hlo::paddingOf(op.getPaddingAttr(), rank)))
    axes.push_back({.taps = taps, .stride = stride, .padding = padding});
  return axes;
}

/// Given two NaNs, JAX's argmax keeps its left operand, and expects that to be the earlier one. A
/// kernel combines elements in any order, so this makes the function put the pair with the lower
/// index on the left. That does not change a commutative function, which is what StableHLO asks
/// for.
void orderByIndex(Block& function) {
  ArrayBuilder b(&function.front());
  const ValueRange pairs = function.getArguments();
  const auto uses = llvm::map_to_vector(pairs, [](Value argument) {
    return llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
  });
  const Value is_ordered = b.compare(Direction::LE, pairs[1], pairs[3]);
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Value ordered = b.select(is_ordered, pairs[i], pairs[(i + 2) % 4]);
    for (mlir::OpOperand* use : uses[i]) use->set(ordered);
  }
}

/// Each element's position in row-major order.
Value positionsIn(ArrayBuilder& b, ArrayRef<int64_t> shape) {
  Value positions = b.splat(0, b.getI32Type(), shape);
  for (const auto [axis, size] : llvm::enumerate(shape)) {
    positions = b.map("add", {b.map("multiply", positions, static_cast<double>(size)),
                              b.iota(shape, static_cast<int64_t>(axis))});
  }
  return positions;
}

}  // namespace

Value windowsOf(ArrayBuilder& b, Value array, Value filler, ArrayRef<WindowAxis> axes) {
  Sizes low, high, interior, counts, taps, strides, dilations;  // NOLINT(*-isolate-declaration)
  for (const auto [size, axis] : llvm::zip(shapeOf(array), axes)) {
    const int64_t padded = axis.padding.first +
                           (size > 0 ? (size - 1) * axis.base_dilation + 1 : 0) +
                           axis.padding.second;
    counts.push_back((padded - (axis.taps - 1) * axis.dilation - 1) / axis.stride + 1);
    // A kernel copies a strided axis as one column of the array, folded into rows of its stride.
    const int64_t step = counts.back() >= axis.taps ? axis.stride : axis.dilation;
    low.push_back(axis.padding.first);
    high.push_back(axis.padding.second + roundUp(padded, step) - padded);
    interior.push_back(axis.base_dilation - 1);
    taps.push_back(axis.taps);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  return WindowsOp::create(b, RankedTensorType::get(joined({counts, taps}), elementOf(array)),
                           b.pad(array, filler, low, high, interior), strides, dilations);
}

Value cumulativeSum(ArrayBuilder& b, Value vector) {
  const auto add = [&](Value x, Value y) { return b.map("add", {x, y}); };
  const Value sums = PrefixScan(
                         b, b.splat(0, elementOf(vector)),
                         [&](ValueRange pair) { return Values{add(pair[0], pair[1])}; }, add)
                         .scan(b.reshape(vector, {1, countOf(vector), 1}));
  return b.reshape(sums, shapeOf(vector));
}

/// A kernel needs a constant initial value, which it may apply more than once. Any other initial
/// value is combined with the result afterwards.
Values expandReduce(ArrayBuilder& b, hlo::ReduceOp op) {
  const Value input = op.getInputs()[0];
  const ArrayRef<int64_t> shape = shapeOf(op.getResult(0));
  if (countOf(input) == 0)
    return llvm::map_to_vector(op.getInits(), [&](Value init) { return b.broadcast(init, shape); });
  Operation* combiner = hlo::combinerOf(op.getBody());
  const Value init = op.getInits()[0];
  const mlir::TypedAttr identity =
      combiner ? identityOf(nameOf(combiner), elementOf(init)) : nullptr;
  if (!identity) {
    if (!llvm::all_of(op.getInits(), [](Value each) { return splatOf(each) != nullptr; }))
      unsupported(op, "a reduction by a function of one's own that does not start from a constant");
    if (op.getNumResults() == 2 && isa<mlir::FloatType>(elementOf(input)) &&
        elementOf(op.getResult(1)).isInteger(32))
      orderByIndex(op.getBody().front());
    return {};
  }
  const bool is_plain = splatOf(init) == identity;
  const Value source = b.convert(input, elementOf(init));
  const bool reduces = countOf(input) != countOf(shape);
  if (is_plain && source == input && reduces) return {};
  const Value total =
      reduces ? b.reduce(nameOf(combiner), source, op.getDimensions()) : b.reshape(source, shape);
  return {is_plain ? total : b.map(nameOf(combiner), {b.broadcast(init, shape), total})};
}

Values expandReduceWindow(ArrayBuilder& b, hlo::ReduceWindowOp op) {
  const int64_t rank = rankOf(op.getResult(0));
  SmallVector<WindowAxis> axes = windowAxesOf(op);
  for (const auto [axis, dilation, base_dilation] :
       llvm::zip(axes, hlo::stepsOf(op.getWindowDilationsAttr(), rank),
                 hlo::stepsOf(op.getBaseDilationsAttr(), rank))) {
    axis.dilation = dilation;
    axis.base_dilation = base_dilation;
  }
  if (const auto axis = cumulativeAxisOf(axes, shapeOf(op.getInputs()[0]));
      axis && op.getNumResults() == 1)
    return {expandCumulative(b, op, *axis, axes[*axis].padding.second > 0)};
  Values windows;
  for (const auto [input, init] : llvm::zip(op.getInputs(), op.getInits()))
    windows.push_back(windowsOf(b, input, init, axes));
  return b.reduce(windows, op.getInits(), sequence(rank, 2 * rank),
                  [&](ValueRange pairs) { return b.apply(op.getBody(), pairs); });
}

/// First finds the position that each window selects. Then each position looks at the windows that
/// cover it, and takes the source of those that selected it.
Values expandSelectAndScatter(ArrayBuilder& b, hlo::SelectAndScatterOp op) {
  const ArrayRef<int64_t> shape = shapeOf(op);
  const int64_t rank = std::ssize(shape);
  if (countOf(op.getSource()) == 0) return {b.broadcast(op.getInit(), shape)};
  const SmallVector<WindowAxis> forward = windowAxesOf(op);
  const Value nowhere = b.splat(-1, b.getI32Type());
  const Value zero = b.splat(0, elementOf(op.getInput()));
  const Value positions = positionsIn(b, shape);
  const auto choose = [&](ValueRange in) {
    const Value is_earlier = b.compare(Direction::LT, in[1], in[3]);
    const Value by_value = b.select(is_earlier, b.apply(op.getSelect(), {in[0], in[2]})[0],
                                    b.map("not", b.apply(op.getSelect(), {in[2], in[0]})));
    const Value keeps_first =
        b.map("or", {b.compare(Direction::LT, in[3], 0.0),
                     b.map("and", {b.compare(Direction::GE, in[1], 0.0), by_value})});
    return Values{b.select(keeps_first, in[0], in[2]), b.select(keeps_first, in[1], in[3])};
  };
  const Value selected = b.reduce(
      {windowsOf(b, op.getInput(), zero, forward), windowsOf(b, positions, nowhere, forward)},
      {zero, nowhere}, sequence(rank, 2 * rank), choose)[1];

  SmallVector<WindowAxis> backward;
  for (const auto [axis, size, count] : llvm::zip(forward, shape, shapeOf(selected))) {
    const int64_t low = axis.taps - 1 - axis.padding.first;
    backward.push_back(
        {.taps = axis.taps,
         .base_dilation = axis.stride,
         .padding = {low, size + axis.taps - 1 - low - ((count - 1) * axis.stride + 1)}});
  }
  const Value covering = windowsOf(b, selected, nowhere, backward);
  const Value is_own = b.compare(Direction::EQ, covering,
                                 b.broadcast(positions, shapeOf(covering), sequence(0, rank)));
  const Value terms = b.select(is_own, windowsOf(b, op.getSource(), op.getInit(), backward),
                               b.broadcast(op.getInit(), shapeOf(covering)));
  return b.reduce(terms, op.getInit(), sequence(rank, 2 * rank),
                  [&](ValueRange pair) { return b.apply(op.getScatter(), pair); });
}

}  // namespace tpusim::program
