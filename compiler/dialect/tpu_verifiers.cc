// The shape rules that the passes and the lowering rely on.
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/IR/TypeUtilities.h>

#include "compiler/dialect/attribute_names.h"
#include "compiler/dialect/tpu.h"

namespace tpusim::tpu {
namespace {

using llvm::ArrayRef;
using llvm::LogicalResult;
using llvm::SmallVector;

LogicalResult require(mlir::Operation* op, bool condition, const char* rule) {
  return condition ? mlir::success() : op->emitOpError(rule);
}

bool isAxis(int64_t axis, mlir::VectorType type) { return axis >= 0 && axis < type.getRank(); }

LogicalResult verifyAccess(mlir::Operation* op, mlir::MemRefType ref, mlir::ValueRange indices,
                           mlir::VectorType value, ArrayRef<int32_t> strides) {
  const size_t rank = ref.getRank();
  return require(op,
                 indices.size() == rank && value.getRank() <= ref.getRank() &&
                     value.getElementType() == ref.getElementType() &&
                     (strides.empty() || strides.size() == rank),
                 "needs the reference's element type, and an index for each of its axes");
}

template <typename Op>
LogicalResult verifyIndexedAccess(Op op) {
  const mlir::VectorType value = op.getValue().getType();
  const bool fits = llvm::all_of(op->getOperandTypes(), [&](mlir::Type type) {
    const auto vector = llvm::dyn_cast<mlir::VectorType>(type);
    return !vector || vector.getShape() == value.getShape();
  });
  if (!fits) return op.emitOpError("needs indices and a mask of the value's shape");
  const mlir::MemRefType ref = op.getBase().getType();
  return require(op,
                 ref.getRank() > 0 && std::ssize(op.getIndices()) == ref.getRank() &&
                     value.getElementType() == ref.getElementType(),
                 "needs the reference's element type, and an index for each of its axes");
}

/// Whether the three lists name each axis of `type` once.
bool partitions(mlir::VectorType type, ArrayRef<int64_t> contracting, ArrayRef<int64_t> free,
                ArrayRef<int64_t> batch) {
  const auto axes = llvm::to_vector(llvm::concat<const int64_t>(contracting, free, batch));
  return std::ssize(axes) == type.getRank() && mlir::isPermutationVector(axes);
}

SmallVector<int64_t> sizesOf(mlir::VectorType type, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector(axes, [&](int64_t axis) { return type.getDimSize(axis); });
}

int64_t widthOf(mlir::Type type) {
  const mlir::Type element = mlir::getElementTypeOrSelf(type);
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 0;
}

LogicalResult verifyBitcast(mlir::Operation* op, mlir::ShapedType from, mlir::ShapedType to) {
  const auto inBits = [](mlir::ShapedType type) {
    SmallVector<int64_t> shape(type.getShape());
    shape.insert(shape.begin(), {1, 1});  // Below rank 2 there is one row.
    shape.end()[-2] *= widthOf(type);
    return shape;
  };
  return require(op,
                 from.hasStaticShape() && to.hasStaticShape() && widthOf(from) > 0 &&
                     inBits(from) == inBits(to),
                 "may change only the rows, in step with the width");
}

/// How many fields of type `field` fit in an element of `packed`, where `whole` is the type that
/// each field was narrowed from. Zero if the types are inconsistent.
int64_t fieldsIn(mlir::Type packed, mlir::Type whole, mlir::Type field) {
  const bool fits = widthOf(packed) == widthOf(whole) && widthOf(field) > 0 &&
                    widthOf(field) < widthOf(packed) &&
                    field.isInteger() == mlir::getElementTypeOrSelf(whole).isInteger();
  return fits ? widthOf(packed) / widthOf(field) : 0;
}

}  // namespace

LogicalResult SliceOp::verify() {
  const mlir::MemRefType input = getInput().getType();
  return require(*this,
                 getType().getRank() == input.getRank() &&
                     std::ssize(getStarts()) == input.getRank() &&
                     getSizes().size() == getType().getNumDynamicDims() &&
                     getType().getElementType() == input.getElementType(),
                 "needs a start for each axis, a size for each dynamic one, and one element type");
}

LogicalResult SqueezeOp::verify() {
  const mlir::MemRefType input = getInput().getType();
  return require(*this,
                 mlir::computeRankReductionMask(input.getShape(), getType().getShape()) &&
                     getType().getElementType() == input.getElementType(),
                 "may only drop axes of size 1");
}

LogicalResult VectorStoreOp::verify() {
  if (getMask() && getMask().getType().getShape() != getValue().getType().getShape()) {
    return emitOpError("needs a mask of the value's shape");
  }
  return verifyAccess(*this, getBase().getType(), getIndices(), getValue().getType(), getStrides());
}

LogicalResult VectorLoadOp::verify() {
  if (getMask() && getMask().getType().getShape() != getType().getShape())
    return emitOpError("needs a mask of the result's shape");
  return verifyAccess(*this, getBase().getType(), getIndices(), getType(), getStrides());
}

LogicalResult IndexedLoadOp::verify() { return verifyIndexedAccess(*this); }

LogicalResult IndexedStoreOp::verify() { return verifyIndexedAccess(*this); }

LogicalResult FetchAndAddOp::verify() {
  return require(*this, std::ssize(getIndices()) == getBase().getType().getRank(),
                 "needs an index for each axis");
}

LogicalResult StridedLoadOp::verify() {
  return verifyAccess(*this, getBase().getType(), getIndices(), getType(), getStrides());
}

LogicalResult StridedStoreOp::verify() {
  return verifyAccess(*this, getBase().getType(), getIndices(), getValue().getType(), getStrides());
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getBase().getType(), getIndices(), getType(), {});
}

LogicalResult StoreOp::verify() {
  if (getMask() && getMask().getType().getShape() != getValue().getType().getShape()) {
    return emitOpError("needs a mask of the value's shape");
  }
  return verifyAccess(*this, getBase().getType(), getIndices(), getValue().getType(), {});
}

LogicalResult ReduceIndexOp::verify() {
  const mlir::VectorType input = getInput().getType();
  if (!isAxis(getAxis(), input)) return emitOpError("names an axis that does not exist");
  return require(
      *this,
      getType().getElementType().isInteger(32) &&
          getType().getNumElements() * input.getDimSize(getAxis()) == input.getNumElements(),
      "gives one i32 for each position on the other axes");
}

LogicalResult MatmulOp::verify() {
  const DotDimensionsAttr dims = getDimensions();
  const mlir::VectorType lhs = getLhs().getType();
  const mlir::VectorType rhs = getRhs().getType();
  if (!partitions(lhs, dims.getLhsContracting(), dims.getLhsFree(), dims.getLhsBatch()) ||
      !partitions(rhs, dims.getRhsContracting(), dims.getRhsFree(), dims.getRhsBatch()) ||
      dims.getLhsContracting().empty()) {
    return emitOpError("must contract, and give each axis of its operands one role");
  }
  SmallVector<int64_t> order;
  SmallVector<int64_t> shape;
  const auto append = [&](int64_t side, ArrayRef<int64_t> axes) {
    for (const int64_t axis : axes) order.append({side, axis});
    shape.append(sizesOf(side ? rhs : lhs, axes));
  };
  append(0, dims.getLhsBatch());
  append(0, dims.getLhsFree());
  append(1, dims.getRhsFree());
  return require(
      *this,
      sizesOf(lhs, dims.getLhsContracting()) == sizesOf(rhs, dims.getRhsContracting()) &&
          sizesOf(lhs, dims.getLhsBatch()) == sizesOf(rhs, dims.getRhsBatch()) &&
          dims.getOrder() == ArrayRef(order) && getType().getShape() == ArrayRef(shape),
      "needs matching sizes, and a result of the batch, left and right axes in that order");
}

LogicalResult TransposeOp::verify() {
  const mlir::VectorType input = getInput().getType();
  return require(*this,
                 partitions(input, getPermutation(), {}, {}) &&
                     getType().getShape() == ArrayRef(sizesOf(input, getPermutation())),
                 "needs a permutation that gives the result's shape");
}

LogicalResult ConcatenateOp::verify() {
  const int64_t axis = getDimension();
  if (!isAxis(axis, getType())) return emitOpError("names an axis that does not exist");
  SmallVector<int64_t> expected(getType().getShape());
  int64_t total = 0;
  for (const mlir::Type type : getSources().getTypes()) {
    const auto source = llvm::cast<mlir::VectorType>(type);
    if (isAxis(axis, source)) total += expected[axis] = source.getDimSize(axis);
    if (source.getShape() != ArrayRef(expected))
      return emitOpError("needs equal sizes on other axes");
  }
  return require(*this, total == getType().getDimSize(axis),
                 "needs sizes that add up to the result's");
}

LogicalResult RotateOp::verify() {
  return require(
      *this,
      isAxis(getDimension(), getType()) && isAxis(getStrideDimension().value_or(0), getType()),
      "names an axis that does not exist");
}

LogicalResult BitcastOp::verify() { return verifyBitcast(*this, getInput().getType(), getType()); }

LogicalResult RefBitcastOp::verify() {
  return verifyBitcast(*this, getInput().getType(), getType());
}

LogicalResult RefReshapeOp::verify() {
  const mlir::MemRefType input = getInput().getType();
  return require(*this,
                 input.hasStaticShape() && getType().hasStaticShape() &&
                     input.getNumElements() == getType().getNumElements() &&
                     input.getElementType() == getType().getElementType(),
                 "needs static shapes of as many elements, and one element type");
}

LogicalResult GatherOp::verify() {
  const mlir::VectorType source = getSource().getType();
  SmallVector<int64_t> shape(source.getShape());
  for (const int32_t axis : getDimensions()) {
    if (!isAxis(axis, source) || !isAxis(axis, getType()))
      return emitOpError("names an axis that does not exist");
    shape[axis] = getType().getDimSize(axis);
  }
  return require(*this, getType().getShape() == ArrayRef(shape), "needs equal sizes on other axes");
}

LogicalResult PackFieldsOp::verify() {
  return require(
      *this,
      !getSources().empty() && std::ssize(getSources()) ==
                                   fieldsIn(getType(), getSources()[0].getType(), getTargetType()),
      "needs a source for each field, and sources and a result of one width");
}

LogicalResult UnpackFieldOp::verify() {
  return require(*this, getIndex() < fieldsIn(getSource().getType(), getType(), getSourceType()),
                 "needs a field that exists, and a source and a result of one width");
}

LogicalResult IotaOp::verify() {
  return require(
      *this, llvm::all_of(getDimensions(), [&](int32_t axis) { return isAxis(axis, getType()); }),
      "names an axis that does not exist");
}

LogicalResult RegionOp::verifyRegions() {
  return require(*this, getBody()->getTerminator()->getOperandTypes() == getResultTypes(),
                 "must yield its results");
}

LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  mlir::Operation* kernel = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  const auto signature = kernel ? kernel->getAttrOfType<mlir::TypeAttr>(kSignatureAttr) : nullptr;
  const auto own = mlir::FunctionType::get(getContext(), getOperandTypes(), getResultTypes());
  return require(*this, signature && signature.getValue() == own,
                 "must name a kernel whose tpu.signature is its own type");
}

}  // namespace tpusim::tpu
