// Expands the dots that the MXU cannot do directly, and turns convolutions into dots over windows.
#include "compiler/program/expand/expansions.h"
#include "compiler/program/ir/attribute_names.h"

namespace tpusim::program {
namespace {

bool isFloat(Value array) { return isa<mlir::FloatType>(elementOf(array)); }

/// Whether a kernel's matmul can take it: floats, and signed integers of up to a byte.
bool suitsMxu(Value operand) {
  const Type element = elementOf(operand);
  return isFloat(operand) || (element.isSignlessInteger() && !element.isInteger(1) &&
                              element.getIntOrFloatBitWidth() <= 8);
}

class DotExpansion {
 public:
  DotExpansion(ArrayBuilder& builder, hlo::DotGeneralOp op)
      : b_(builder), op_(op), axes_(op.getDotDimensionNumbers()) {}

  Values run() {
    Value lhs = op_.getLhs();
    Value rhs = op_.getRhs();
    const int64_t depth = countOf(pick(shapeOf(lhs), axes_.getLhsContractingDimensions()));
    if (depth == 0) return {b_.splatLike(0, op_)};
    if (!op_->hasAttr(kKindAttr)) markWork(op_, "matmul", 2 * depth * countOf(op_));
    const int64_t batches = countOf(pick(shapeOf(lhs), axes_.getLhsBatchingDimensions()));
    const bool sums_floats = isFloat(op_) || isFloat(lhs) || isFloat(rhs);
    const Type sums = sums_floats ? Type(b_.getF32Type()) : b_.getI32Type();

    Value result;
    if (depth == 1 || std::min(countOf(lhs), countOf(rhs)) == batches * depth) {
      result = onVpu(sums);
    } else if (suitsMxu(lhs) && suitsMxu(rhs)) {
      if (isFloat(op_) == sums_floats && !elementOf(op_).isInteger(1))
        return isWantedTransposed() ? Values{withOperandsSwapped()} : Values();
      result = carryMarks(dot(lhs, rhs, sums));
    } else if (sums_floats) {
      for (Value* operand : {&lhs, &rhs}) {
        const bool is_small = storedBitsOf(elementOf(*operand)) <= 8;
        if (!suitsMxu(*operand))
          *operand = b_.convert(*operand, is_small ? b_.getBF16Type() : sums);
      }
      result = carryMarks(dot(lhs, rhs, sums));
    } else {
      result = byBytes();
    }
    return {b_.convert(result, elementOf(op_))};
  }

 private:
  Value dot(Value lhs, Value rhs, Type element) {
    hlo::DotGeneralOp dot = b_.dot(lhs, rhs, axes_, element);
    dot.setPrecisionConfigAttr(op_.getPrecisionConfigAttr());
    dot.setAlgorithmAttr(op_.getAlgorithmAttr());
    markWork(dot, op_->getAttrOfType<mlir::StringAttr>(kKindAttr), 0);
    return dot;
  }

  Value carryMarks(Value value) {
    value.getDefiningOp()->setDiscardableAttrs(op_->getDiscardableAttrDictionary());
    return value;
  }

  /// The result has this many batched axes, then free axes of the left operand, and then of the
  /// right.
  std::array<int64_t, 3> axisCounts() {
    const int64_t batched = std::ssize(axes_.getLhsBatchingDimensions());
    const int64_t left =
        rankOf(op_.getLhs()) - batched - std::ssize(axes_.getLhsContractingDimensions());
    return {batched, left, rankOf(op_) - batched - left};
  }

  /// Whether the program at once transposes the result so that it ends in an axis of the left
  /// operand, as `einsum` often does. Stored as it is, the result might fill few of a vreg's lanes.
  bool isWantedTransposed() {
    auto transpose = op_->hasOneUse() ? dyn_cast<hlo::TransposeOp>(*op_->user_begin()) : nullptr;
    if (!transpose || op_.getAlgorithmAttr()) return false;
    const auto [batched, left, right] = axisCounts();
    const int64_t last = transpose.getPermutation().back();
    return right > 0 && last >= batched && last < batched + left &&
           shapeOf(op_)[last] > shapeOf(op_).back();
  }

  /// The same product with the operands swapped, and a transpose that cancels the program's.
  Value withOperandsSwapped() {
    const auto [batched, left, right] = axisCounts();
    axes_ = hlo::DotAxesAttr::get(
        b_.getContext(), axes_.getRhsBatchingDimensions(), axes_.getLhsBatchingDimensions(),
        axes_.getRhsContractingDimensions(), axes_.getLhsContractingDimensions());
    return b_.transpose(carryMarks(dot(op_.getRhs(), op_.getLhs(), elementOf(op_))),
                        joined({sequence(0, batched), sequence(batched + right, rankOf(op_)),
                                sequence(batched, batched + right)}));
  }

  /// A product with a vector would use one row or column of the MXU, so XLA multiplies and adds.
  Value onVpu(Type sums) {
    const Sizes depths = pick(shapeOf(op_.getLhs()), axes_.getLhsContractingDimensions());
    const Sizes shape = joined({shapeOf(op_), depths});
    auto next_free = static_cast<int64_t>(axes_.getLhsBatchingDimensions().size());
    const auto spread = [&](Value operand, ArrayRef<int64_t> batched,
                            ArrayRef<int64_t> contracted) {
      Sizes places(rankOf(operand));
      for (int64_t place = 0; const int64_t axis : batched) places[axis] = place++;
      for (const int64_t axis : hlo::freeAxes(rankOf(operand), batched, contracted))
        places[axis] = next_free++;
      for (int64_t place = rankOf(op_); const int64_t axis : contracted) places[axis] = place++;
      return b_.convert(b_.broadcast(operand, shape, places), sums);
    };
    const Value lhs =
        spread(op_.getLhs(), axes_.getLhsBatchingDimensions(), axes_.getLhsContractingDimensions());
    const Value rhs =
        spread(op_.getRhs(), axes_.getRhsBatchingDimensions(), axes_.getRhsContractingDimensions());
    const Value products = b_.map("multiply", {lhs, rhs});
    if (countOf(depths) == 1) return b_.reshape(carryMarks(products), shapeOf(op_));
    return carryMarks(b_.reduce("add", products, sequence(rankOf(op_), std::ssize(shape))));
  }

  /// Splits an integer operand into signed bytes, the lowest first, which are its digits in base
  /// 256.
  Values bytesIn(Value operand) {
    if (suitsMxu(operand)) return {operand};
    // A negative byte borrows from the next, so 16 bits can need three.
    const unsigned count = std::min(4U, elementOf(operand).getIntOrFloatBitWidth() / 8 + 1);
    Value rest = b_.convert(operand, b_.getI32Type());
    Values bytes;
    while (bytes.size() < count) {
      bytes.push_back(b_.convert(rest, b_.getI8Type()));
      rest = b_.map("shift_right_arithmetic", b_.map("add", rest, 128), 8);
    }
    return bytes;
  }

  /// Multiplies wide integers byte by byte. The result is exact, and wraps at 32 bits. How XLA
  /// multiplies integers that the MXU lacks is not public.
  Value byBytes() {
    const Values lhs = bytesIn(op_.getLhs());
    const Values rhs = bytesIn(op_.getRhs());
    Value total;
    for (size_t i = 0; i < lhs.size(); ++i) {
      for (size_t j = 0; j < rhs.size() && i + j < 4; ++j) {
        const Value part = dot(lhs[i], rhs[j], b_.getI32Type());
        total = total
                    ? b_.map("add",
                             {total, b_.map("shift_left", part, 8.0 * static_cast<double>(i + j))})
                    : carryMarks(part);
      }
    }
    return total;
  }

  ArrayBuilder& b_;
  hlo::DotGeneralOp op_;
  hlo::DotAxesAttr axes_;
};

}  // namespace

void markWork(Operation* op, StringRef kind, int64_t flops) {
  mlir::Builder builder(op);
  op->setAttr(kKindAttr, builder.getStringAttr(kind));
  op->setAttr(kFlopsAttr, builder.getI64IntegerAttr(flops));
}

Values expandDot(ArrayBuilder& b, hlo::DotOp op) {
  const auto axes =
      hlo::DotAxesAttr::get(b.getContext(), {}, {}, rankOf(op.getLhs()) - 1, int64_t{0});
  return {hlo::DotGeneralOp::create(b, op.getType(), op.getLhs(), op.getRhs(), axes,
                                    op.getPrecisionConfigAttr(), op.getAlgorithmAttr())};
}

Values expandDotGeneral(ArrayBuilder& b, hlo::DotGeneralOp op) { return DotExpansion(b, op).run(); }

/// The image is laid out as [spatial..., batch, features], so that a row of it and the batch make
/// up the rows of one matmul for each tap. Both kinds of group are a batch of such dots.
Values expandConvolution(ArrayBuilder& b, hlo::ConvolutionOp op) {
  if (countOf(op.getLhs()) == 0 || countOf(op.getRhs()) == 0) return {b.splatLike(0, op)};
  const hlo::ConvAxesAttr places = op.getDimensionNumbers();
  const int64_t spatial = rankOf(op) - 2;
  const auto spatialFirst = [](ArrayRef<int64_t> list) {
    return joined({list.drop_front(2), list.take_front(2)});
  };

  Value kernel = op.getRhs();
  Sizes reversed;
  for (int64_t axis = 0; op.getWindowReversal() && axis < spatial; ++axis) {
    if ((*op.getWindowReversal())[axis]) reversed.push_back(places.getKernel()[2 + axis]);
  }
  if (!reversed.empty()) kernel = hlo::ReverseOp::create(b, kernel.getType(), kernel, reversed);
  kernel = b.transpose(kernel, joined({places.getKernel().drop_front(2), places.getKernel()[1],
                                       places.getKernel()[0]}));
  const Sizes taps(shapeOf(kernel).take_front(spatial));
  const int64_t inputs = shapeOf(kernel)[spatial];
  const auto groups = static_cast<int64_t>(op.getFeatureGroupCount() * op.getBatchGroupCount());
  const int64_t outputs = shapeOf(kernel).back() / groups;

  SmallVector<WindowAxis> axes;
  for (const auto [size, stride, dilation, base_dilation, padding] :
       llvm::zip(taps, hlo::stepsOf(op.getWindowStridesAttr(), spatial),
                 hlo::stepsOf(op.getRhsDilationAttr(), spatial),
                 hlo::stepsOf(op.getLhsDilationAttr(), spatial),
                 hlo::paddingOf(op.getPaddingAttr(), spatial)))
    axes.push_back({size, stride, dilation, base_dilation, padding});
  axes.resize(spatial + 2);
  const Value image = b.transpose(op.getLhs(), spatialFirst(places.getInput()));
  Value windows = windowsOf(b, image, b.splat(0, elementOf(image)), axes);
  auto view = windows.getDefiningOp<WindowsOp>();
  {
    const mlir::OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(view);
    view.getInputMutable().set(b.materialize(view.getInput()));
  }

  const Sizes result = pick(shapeOf(op), spatialFirst(places.getOutput()));
  const ArrayRef<int64_t> counts = ArrayRef(result).take_front(spatial);
  const int64_t batch = result[spatial];
  const bool splits_batch = op.getBatchGroupCount() > 1;
  windows = b.reshape(
      windows,
      joined({counts, splits_batch ? Sizes{groups, batch} : Sizes{batch, groups}, inputs, taps}));
  const auto dot_axes = hlo::DotAxesAttr::get(
      b.getContext(), spatial + (splits_batch ? 0 : 1), spatial + 1,
      joined({sequence(spatial + 3, 2 * spatial + 3), spatial + 2}), sequence(0, spatial + 1));
  hlo::DotGeneralOp dot =
      b.dot(windows, b.reshape(kernel, joined({taps, {inputs, groups, outputs}})), dot_axes,
            elementOf(op));
  dot.setPrecisionConfigAttr(op.getPrecisionConfigAttr());
  markWork(dot, "convolution", 2 * countOf(op) * countOf(taps) * inputs);
  const Value grouped = b.transpose(dot, joined({sequence(1, spatial + 2), {0, spatial + 2}}));
  return {
      b.untranspose(b.materialize(b.reshape(grouped, result)), spatialFirst(places.getOutput()))};
}

}  // namespace tpusim::program
