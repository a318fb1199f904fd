// Each verifier works out the result's shape from the operands, so that what runs an operation can
// trust its attributes.
#include <llvm/ADT/SmallVectorExtras.h>
#include <mlir/IR/TypeUtilities.h>

#include "compiler/dialect/stablehlo.h"
#include "isa/limits.h"

namespace tpusim::stablehlo {
namespace {

using llvm::ArrayRef;
using mlir::LogicalResult;
using mlir::Operation;
using Sizes = llvm::SmallVector<int64_t>;

ArrayRef<int64_t> shapeOf(mlir::Value value) {
  return llvm::cast<mlir::ShapedType>(value.getType()).getShape();
}

bool areDistinctAxes(ArrayRef<int64_t> axes, size_t rank) {
  return llvm::all_of(axes, [&](int64_t axis) {
    return static_cast<size_t>(axis) < rank && llvm::count(axes, axis) == 1;
  });
}

Sizes pick(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector(axes, [&](int64_t axis) { return shape[axis]; });
}

LogicalResult require(Operation* op, bool holds) {
  if (holds) return mlir::success();
  return op->emitOpError("has attributes or operands that do not fit its types");
}

LogicalResult requireShape(Operation* op, ArrayRef<int64_t> shape) {
  if (llvm::all_of(op->getResults(), [&](mlir::Value each) { return shapeOf(each) == shape; }))
    return mlir::success();
  return op->emitOpError("should have a result of shape [") << shape << ']';
}

/// Verifies an operation that only moves elements: its result must have `shape`, and its operand's
/// element type.
LogicalResult requireMoved(Operation* op, ArrayRef<int64_t> shape) {
  if (mlir::getElementTypeOrSelf(op->getOperand(0)) != mlir::getElementTypeOrSelf(op->getResult(0)))
    return op->emitOpError("cannot change the type of its elements");
  return requireShape(op, shape);
}

bool isWindowOf(ArrayRef<int64_t> window, ArrayRef<int64_t> shape, mlir::ValueRange starts) {
  return window.size() == shape.size() && starts.size() == shape.size() &&
         llvm::equal(window, shape, std::less_equal()) &&
         llvm::all_of(starts, [](mlir::Value start) { return shapeOf(start).empty(); });
}

/// How many windows fit along each axis. Empty if the attributes are malformed.
std::optional<Sizes> windowCounts(ArrayRef<int64_t> shape, ArrayRef<int64_t> window,
                                  mlir::DenseIntElementsAttr padding,
                                  std::array<mlir::DenseI64ArrayAttr, 3> steps) {
  const size_t rank = shape.size();
  const auto isStep = [](int64_t step) { return step > 0 && step <= INT16_MAX; };
  const auto areSteps = [&](mlir::DenseI64ArrayAttr list) {
    return !list || (list.size() == std::ssize(shape) && llvm::all_of(list.asArrayRef(), isStep));
  };
  const auto isLength = [](int64_t length) { return length > INT32_MIN && length <= INT32_MAX; };
  if (window.size() != rank || !llvm::all_of(window, isLength) || !llvm::all_of(steps, areSteps) ||
      (padding && (padding.size() != 2 * std::ssize(shape) ||
                   !llvm::all_of(padding.getValues<int64_t>(), isLength))))
    return std::nullopt;
  const auto dilated = [](int64_t size, int64_t step) {
    return size > 0 ? (size - 1) * step + 1 : 0;
  };
  Sizes counts;
  for (const auto [size, taps, edges, stride, base_step, tap_step] :
       llvm::zip(shape, window, paddingOf(padding, rank), stepsOf(steps[0], rank),
                 stepsOf(steps[1], rank), stepsOf(steps[2], rank))) {
    const int64_t padded = edges.first + dilated(size, base_step) + edges.second;
    const int64_t reach = dilated(taps, tap_step);
    counts.push_back(padded < std::max<int64_t>(reach, 1) ? 0 : (padded - reach) / stride + 1);
  }
  return counts;
}

/// The shape that a gather gives, or that the updates of a scatter have. Empty if the axes do not
/// fit the arrays.
std::optional<Sizes> pickedShape(const LookupAxes& axes, ArrayRef<int64_t> table,
                                 ArrayRef<int64_t> indices, ArrayRef<int64_t> window) {
  const size_t vector = axes.index_vector;
  const auto join = [](ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
    return llvm::to_vector(llvm::concat<const int64_t>(a, b));
  };
  if (vector > indices.size() ||
      !areDistinctAxes(join(axes.collapsed, axes.table_batch), table.size()) ||
      !areDistinctAxes(join(axes.indexed, axes.table_batch), table.size()) ||
      !areDistinctAxes(axes.indices_batch, indices.size()) ||
      llvm::is_contained(axes.indices_batch, axes.index_vector) ||
      pick(table, axes.table_batch) != pick(indices, axes.indices_batch) ||
      std::ssize(axes.indexed) != (vector < indices.size() ? indices[vector] : 1))
    return std::nullopt;
  const Sizes kept = pick(table, freeAxes(table.size(), axes.collapsed, axes.table_batch));
  Sizes shape = pick(indices, freeAxes(indices.size(), {}, axes.index_vector));
  if (axes.window.size() != window.size() || !llvm::equal(window, kept, std::less_equal()) ||
      !llvm::is_sorted(axes.window) || !areDistinctAxes(axes.window, shape.size() + window.size()))
    return std::nullopt;
  for (const auto [axis, size] : llvm::zip(axes.window, window))
    shape.insert(shape.begin() + axis, size);
  return shape;
}

/// Whether a region takes this many scalars and returns that many.
bool isScalarFunction(mlir::Region& body, size_t arguments, size_t results) {
  const auto isScalar = [](mlir::Type type) {
    const auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
    return tensor && tensor.getRank() == 0;
  };
  mlir::Block& block = body.front();
  return block.getNumArguments() == arguments && !block.empty() &&
         block.back().getNumOperands() == results &&
         llvm::all_of(block.getArgumentTypes(), isScalar) &&
         llvm::all_of(block.back().getOperandTypes(), isScalar);
}

}  // namespace

llvm::SmallVector<std::pair<int64_t, int64_t>> paddingOf(mlir::DenseIntElementsAttr pairs,
                                                         size_t rank) {
  llvm::SmallVector<std::pair<int64_t, int64_t>> padding(rank);
  for (size_t axis = 0; pairs && axis < rank; ++axis) {
    const auto low = pairs.value_begin<int64_t>() + static_cast<ptrdiff_t>(2 * axis);
    padding[axis] = {low[0], low[1]};
  }
  return padding;
}

Sizes stepsOf(mlir::DenseI64ArrayAttr steps, size_t rank) {
  return steps ? Sizes(steps.asArrayRef()) : Sizes(rank, 1);
}

LookupAxes axesOf(GatherOp gather) {
  const GatherAxesAttr axes = gather.getDimensionNumbers();
  return {
      axes.getOffsetDims(),          axes.getCollapsedSliceDims(),       axes.getStartIndexMap(),
      axes.getOperandBatchingDims(), axes.getStartIndicesBatchingDims(), axes.getIndexVectorDim()};
}

LookupAxes axesOf(ScatterOp scatter) {
  const ScatterAxesAttr axes = scatter.getScatterDimensionNumbers();
  return {axes.getUpdateWindowDims(),           axes.getInsertedWindowDims(),
          axes.getScatterDimsToOperandDims(),   axes.getInputBatchingDims(),
          axes.getScatterIndicesBatchingDims(), axes.getIndexVectorDim()};
}

Sizes freeAxes(int64_t rank, ArrayRef<int64_t> batched, ArrayRef<int64_t> contracted) {
  return llvm::filter_to_vector(llvm::seq(rank), [&](int64_t axis) {
    return !llvm::is_contained(batched, axis) && !llvm::is_contained(contracted, axis);
  });
}

LogicalResult IotaOp::verify() {
  return require(*this, getIotaDimension() < shapeOf(getResult()).size());
}

LogicalResult CompareOp::verify() {
  if (getLhs().getType() != getRhs().getType()) return require(*this, false);
  return requireShape(*this, shapeOf(getLhs()));
}

LogicalResult BroadcastInDimOp::verify() {
  const ArrayRef<int64_t> from = shapeOf(getInput());
  const ArrayRef<int64_t> to = shapeOf(getResult());
  const ArrayRef<int64_t> axes = getBroadcastDimensions();
  const auto fits = [](int64_t size, int64_t target) { return size == 1 || size == target; };
  if (!areDistinctAxes(axes, to.size()) || !llvm::equal(from, pick(to, axes), fits))
    return require(*this, false);
  return requireMoved(*this, to);
}

LogicalResult ReshapeOp::verify() {
  if (getInput().getType().getNumElements() != getType().getNumElements())
    return emitOpError("cannot change the number of elements");
  return requireMoved(*this, getType().getShape());
}

LogicalResult TransposeOp::verify() {
  const ArrayRef<int64_t> from = shapeOf(getInput());
  if (getPermutation().size() != from.size() || !areDistinctAxes(getPermutation(), from.size()))
    return require(*this, false);
  return requireMoved(*this, pick(from, getPermutation()));
}

LogicalResult ReverseOp::verify() {
  return require(*this, areDistinctAxes(getDimensions(), getType().getRank()));
}

LogicalResult SliceOp::verify() {
  const ArrayRef<int64_t> from = shapeOf(getInput());
  if (!llvm::all_equal(
          {from.size(), getStartIndices().size(), getLimitIndices().size(), getStrides().size()}))
    return require(*this, false);
  Sizes shape;
  for (const auto [size, start, limit, stride] :
       llvm::zip(from, getStartIndices(), getLimitIndices(), getStrides())) {
    if (start < 0 || start > limit || limit > size || stride < 1) return require(*this, false);
    shape.push_back(llvm::divideCeilSigned(limit - start, stride));
  }
  return requireMoved(*this, shape);
}

LogicalResult ConcatenateOp::verify() {
  Sizes shape(getType().getShape());
  const size_t axis = getDimension();
  if (axis >= shape.size() || getInputs().empty()) return require(*this, false);
  int64_t total = 0;
  for (const mlir::Value input : getInputs()) {
    if (shapeOf(input).size() != shape.size()) return require(*this, false);
    total += shape[axis] = shapeOf(input)[axis];
    if (input.getType() != getType().clone(shape)) return require(*this, false);
  }
  shape[axis] = total;
  return requireShape(*this, shape);
}

LogicalResult PadOp::verify() {
  const ArrayRef<int64_t> from = shapeOf(getInput());
  if (getPaddingValue().getType() != getType().clone(ArrayRef<int64_t>()) ||
      !llvm::all_equal({from.size(), getEdgePaddingLow().size(), getEdgePaddingHigh().size(),
                        getInteriorPadding().size()}))
    return require(*this, false);
  Sizes shape;
  for (const auto [size, low, high, gap] :
       llvm::zip(from, getEdgePaddingLow(), getEdgePaddingHigh(), getInteriorPadding())) {
    const auto isSmall = [](double length) { return std::abs(length) < limits::kElements; };
    const int64_t gaps = std::max<int64_t>(size - 1, 0);
    if (gap < 0 || !isSmall(low) || !isSmall(high) || !isSmall((gaps + 1.0) * gap))
      return require(*this, false);
    shape.push_back(low + size + gaps * gap + high);
  }
  return requireMoved(*this, shape);
}

LogicalResult DynamicSliceOp::verify() {
  if (!isWindowOf(getSliceSizes(), shapeOf(getInput()), getStarts())) return require(*this, false);
  return requireMoved(*this, getSliceSizes());
}

LogicalResult DynamicUpdateSliceOp::verify() {
  if (!isWindowOf(shapeOf(getUpdate()), shapeOf(getInput()), getStarts()) ||
      getUpdate().getType().getElementType() != getType().getElementType())
    return require(*this, false);
  return requireMoved(*this, shapeOf(getInput()));
}

LogicalResult DotOp::verify() {
  const ArrayRef<int64_t> lhs = shapeOf(getLhs());
  const ArrayRef<int64_t> rhs = shapeOf(getRhs());
  if (lhs.empty() || rhs.empty() || lhs.back() != rhs.front()) return require(*this, false);
  Sizes shape(lhs.drop_back());
  llvm::append_range(shape, rhs.drop_front());
  return requireShape(*this, shape);
}

LogicalResult DotGeneralOp::verify() {
  const DotAxesAttr axes = getDotDimensionNumbers();
  // Returns the sizes of one operand's batched, contracted and free axes.
  const auto split = [](ArrayRef<int64_t> shape, ArrayRef<int64_t> batched,
                        ArrayRef<int64_t> contracted) -> std::optional<std::array<Sizes, 3>> {
    Sizes named(batched);
    llvm::append_range(named, contracted);
    if (!areDistinctAxes(named, shape.size())) return std::nullopt;
    return {{pick(shape, batched), pick(shape, contracted),
             pick(shape, freeAxes(shape.size(), batched, contracted))}};
  };
  const auto lhs =
      split(shapeOf(getLhs()), axes.getLhsBatchingDimensions(), axes.getLhsContractingDimensions());
  const auto rhs =
      split(shapeOf(getRhs()), axes.getRhsBatchingDimensions(), axes.getRhsContractingDimensions());
  if (!lhs || !rhs || (*lhs)[0] != (*rhs)[0] || (*lhs)[1] != (*rhs)[1])
    return require(*this, false);
  Sizes shape = (*lhs)[0];
  shape.append((*lhs)[2]);
  shape.append((*rhs)[2]);
  return requireShape(*this, shape);
}

LogicalResult GatherOp::verify() {
  const LookupAxes axes = axesOf(*this);
  const ArrayRef<int64_t> table = shapeOf(getInput());
  if (getSliceSizes().size() != table.size()) return require(*this, false);
  const std::optional<Sizes> shape =
      pickedShape(axes, table, shapeOf(getIndices()),
                  pick(getSliceSizes(), freeAxes(table.size(), axes.collapsed, axes.table_batch)));
  return shape ? requireMoved(*this, *shape) : require(*this, false);
}

LogicalResult ScatterOp::verify() {
  const size_t count = getNumResults();
  if (count == 0 || getNumOperands() != 2 * count + 1 ||
      !isScalarFunction(getBody(), 2 * count, count))
    return require(*this, false);
  const LookupAxes axes = axesOf(*this);
  const ArrayRef<int64_t> table = shapeOf(getOperand(0));
  const ArrayRef<int64_t> updates = shapeOf(getInputs().back());
  if (!areDistinctAxes(axes.window, updates.size()) ||
      pickedShape(axes, table, shapeOf(getOperand(count)), pick(updates, axes.window)) !=
          Sizes(updates))
    return require(*this, false);
  return requireShape(*this, table);
}

LogicalResult ConvolutionOp::verify() {
  const ConvAxesAttr axes = getDimensionNumbers();
  const size_t rank = axes.getInput().size();
  if (!llvm::all_equal({rank, axes.getKernel().size(), axes.getOutput().size(),
                        shapeOf(getLhs()).size(), shapeOf(getRhs()).size()}) ||
      (getWindowReversal() && getWindowReversal()->size() != rank - 2))
    return require(*this, false);
  const Sizes image = pick(shapeOf(getLhs()), axes.getInput());
  const Sizes kernel = pick(shapeOf(getRhs()), axes.getKernel());
  const auto feature_groups = static_cast<int64_t>(getFeatureGroupCount());
  const auto batch_groups = static_cast<int64_t>(getBatchGroupCount());
  std::optional<Sizes> sizes =
      windowCounts(ArrayRef(image).drop_front(2), ArrayRef(kernel).drop_front(2), getPaddingAttr(),
                   {getWindowStridesAttr(), getLhsDilationAttr(), getRhsDilationAttr()});
  if (!sizes || std::min(feature_groups, batch_groups) != 1 || image[0] % batch_groups != 0 ||
      image[1] % feature_groups != 0 || image[1] / feature_groups != kernel[1] ||
      kernel[0] % (feature_groups * batch_groups) != 0)
    return require(*this, false);
  sizes->insert(sizes->begin(), {image[0] / batch_groups, kernel[0]});
  Sizes shape(rank);
  for (const auto [place, size] : llvm::zip(axes.getOutput(), *sizes)) shape[place] = size;
  return requireShape(*this, shape);
}

LogicalResult ReduceWindowOp::verify() {
  if (getInputs().empty() || getInputs().size() != getNumResults() ||
      !isScalarFunction(getBody(), getNumOperands(), getNumResults()))
    return require(*this, false);
  const ArrayRef<int64_t> from = shapeOf(getInputs().front());
  for (const auto [input, init] : llvm::zip(getInputs(), getInits())) {
    if (shapeOf(input) != from || !shapeOf(init).empty()) return require(*this, false);
  }
  const std::optional<Sizes> shape =
      windowCounts(from, getWindowDimensions(), getPaddingAttr(),
                   {getWindowStridesAttr(), getBaseDilationsAttr(), getWindowDilationsAttr()});
  return shape ? requireShape(*this, *shape) : require(*this, false);
}

LogicalResult SelectAndScatterOp::verify() {
  if (!isScalarFunction(getSelect(), 2, 1) || !isScalarFunction(getScatter(), 2, 1) ||
      !shapeOf(getInit()).empty() ||
      windowCounts(shapeOf(getInput()), getWindowDimensions(), getPaddingAttr(),
                   {getWindowStridesAttr()}) != Sizes(shapeOf(getSource())))
    return require(*this, false);
  return requireShape(*this, shapeOf(getInput()));
}

LogicalResult SortOp::verify() {
  if (getInputs().empty() || getOperandTypes() != getResultTypes() ||
      !isScalarFunction(getComparator(), 2 * getInputs().size(), 1))
    return require(*this, false);
  const ArrayRef<int64_t> shape = shapeOf(getOperand(0));
  const auto axis = static_cast<int64_t>(getDimension());
  if (axis < -std::ssize(shape) || axis >= std::ssize(shape)) return require(*this, false);
  return requireShape(*this, shape);
}

LogicalResult ReduceOp::verify() {
  if (getInputs().empty() || getInputs().size() != getNumResults() ||
      !isScalarFunction(getBody(), getNumOperands(), getNumResults()))
    return require(*this, false);
  const ArrayRef<int64_t> from = shapeOf(getInputs().front());
  for (const auto [input, init] : llvm::zip(getInputs(), getInits())) {
    if (shapeOf(input) != from || !shapeOf(init).empty()) return require(*this, false);
  }
  if (!areDistinctAxes(getDimensions(), from.size())) return require(*this, false);
  return requireShape(*this, pick(from, freeAxes(from.size(), {}, getDimensions())));
}

}  // namespace tpusim::stablehlo
