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

/// For the operations that only move elements.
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

}  // namespace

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
  // Of one operand: the sizes of its batched, contracted and free axes.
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

LogicalResult ReduceOp::verify() {
  if (getInputs().empty() || getInputs().size() != getNumResults() ||
      getBody().getNumArguments() != getNumOperands())
    return require(*this, false);
  const ArrayRef<int64_t> from = shapeOf(getInputs().front());
  for (const auto [input, init] : llvm::zip(getInputs(), getInits())) {
    if (shapeOf(input) != from || !shapeOf(init).empty()) return require(*this, false);
  }
  if (!areDistinctAxes(getDimensions(), from.size())) return require(*this, false);
  return requireShape(*this, pick(from, freeAxes(from.size(), {}, getDimensions())));
}

}  // namespace tpusim::stablehlo
