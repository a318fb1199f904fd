// Expands a sort along any axis into a sort of padded rows, and top-k into a sort and a slice.
#include "compiler/program/expand/expansions.h"

namespace tpusim::program {
namespace {

/// Arrays are padded to a multiple of this, so that the kernel works on whole vregs of any type.
constexpr int64_t kSortedElementsUnit = 8192;

/// `is_before` gets two elements of the first array, then two of the second, and so on.
Values sortAlong(ArrayBuilder& b, ValueRange arrays, int64_t axis,
                 ArrayBuilder::ScalarFunction is_before) {
  const Sizes order = joined({hlo::freeAxes(rankOf(arrays[0]), {}, axis), axis});
  const Sizes shape = pick(shapeOf(arrays[0]), order);
  const Sizes matrix{countOf(shape) / shape.back(), shape.back()};
  const auto width = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(shape.back())));
  const Sizes padded{roundUp(matrix[0], ceilDiv(kSortedElementsUnit, width)), width};
  Values rows;
  SmallVector<Type> arguments;
  for (const Value array : arrays) {
    rows.push_back(b.extend(b.reshape(b.transpose(array, order), matrix), padded));
    arguments.append(2, elementOf(array));
  }
  auto sort = SortRowsOp::create(b, ValueRange(rows).getTypes(), rows, shape.back());
  b.fill(sort.getBody(), arguments, is_before);
  return llvm::map_to_vector(sort.getResults(), [&](Value sorted) {
    return b.untranspose(b.reshape(b.slice(sorted, {0, 0}, matrix), shape), order);
  });
}

/// Slices each sorted array to the length that the results of `op` have.
Values firstsOf(ArrayBuilder& b, Operation* op, Values sorted, int64_t axis) {
  for (const auto [array, result] : llvm::zip(sorted, op->getResults())) {
    if (rankOf(result) != rankOf(array) || shapeOf(result)[axis] > shapeOf(array)[axis])
      failAt(op, ErrorKind::kInput, "the results cannot be longer than the operand");
    array = b.convert(b.sliceAlong(array, axis, 0, shapeOf(result)[axis]), elementOf(result));
  }
  return sorted;
}

}  // namespace

Values expandSort(ArrayBuilder& b, hlo::SortOp op) {
  const int64_t rank = rankOf(op.getResult(0));
  return sortAlong(b, op.getInputs(), (static_cast<int64_t>(op.getDimension()) + rank) % rank,
                   [&](ValueRange pairs) { return b.apply(op.getComparator(), pairs); });
}

Values expandTopK(ArrayBuilder& b, Operation* op) {
  if (op->getNumOperands() != 1 || op->getNumResults() != 2 || rankOf(op->getOperand(0)) == 0)
    failAt(op, ErrorKind::kInput, "`top_k` takes one array, and gives values and their indices");
  const Value input = op->getOperand(0);
  const int64_t axis = rankOf(input) - 1;
  if (countOf(op->getResult(0)) == 0)
    return {b.splatLike(0, op->getResult(0)), b.splatLike(0, op->getResult(1))};
  const auto isGreater = [&](ValueRange pairs) {
    const Value greater = b.compare(hlo::Direction::GT, pairs[0], pairs[1]);
    if (isa<mlir::FloatType>(elementOf(input)))
      greater.getDefiningOp<hlo::CompareOp>().setCompareType(hlo::Ordering::TOTALORDER);
    return Values{greater};
  };
  return firstsOf(b, op, sortAlong(b, {input, b.iota(shapeOf(input), axis)}, axis, isGreater),
                  axis);
}

/// Computes the exact top-k, which meets any recall target. It costs more than the chip's
/// approximate one.
Values expandApproxTopK(ArrayBuilder& b, hlo::CustomCallOp op) {
  const auto config = op->getAttrOfType<mlir::DictionaryAttr>("mhlo.backend_config");
  const auto axis = config ? config.getAs<mlir::IntegerAttr>("reduction_dim") : nullptr;
  const auto called = op->getAttrOfType<mlir::ArrayAttr>("called_computations");
  const auto name =
      called && called.size() == 1 ? dyn_cast<mlir::SymbolRefAttr>(called[0]) : nullptr;
  auto comparator =
      name ? mlir::SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, name) : nullptr;
  const size_t count = op.getNumResults();
  if (!axis || !comparator || !comparator.getBody().hasOneBlock() || count == 0 ||
      op.getNumOperands() != 2 * count || comparator.getNumArguments() != 2 * count ||
      comparator.getNumResults() != 1 || axis.getValue().uge(rankOf(op.getOperand(0))))
    failAt(op, ErrorKind::kInput, "ApproxTopK needs an axis and a comparator for its operands");
  const Values sorted =
      sortAlong(b, op.getOperands().take_front(count), axis.getInt(),
                [&](ValueRange pairs) { return b.apply(comparator.getBody(), pairs); });
  return firstsOf(b, op, sorted, axis.getInt());
}

}  // namespace tpusim::program
