// A TensorCore has no 64-bit integers, but JAX counts the elements of a random array in them. Such
// arithmetic is done in 32 bits where no value can need more.
#include "compiler/program/expand/expansions.h"

namespace tpusim::program {
namespace {

bool isLong(Value value) { return mlir::getElementTypeOrSelf(value).isInteger(64); }

/// An upper bound of the result, given those of the operands, none of which is negative.
std::optional<double> boundOf(Operation* op, const DenseMap<Value, double>& bounds) {
  const Value result = op->getResult(0);
  if (const std::optional<int64_t> value = integerOf(result))
    return *value >= 0 ? std::optional(static_cast<double>(*value)) : std::nullopt;
  if (auto iota = dyn_cast<hlo::IotaOp>(op)) return shapeOf(iota)[iota.getIotaDimension()] - 1;
  if (op->getNumOperands() == 0 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) { return bounds.contains(operand); }))
    return std::nullopt;
  const double first = bounds.at(op->getOperand(0));
  const double last = bounds.at(op->getOperands().back());
  if (isView(op) || isa<sdy::ReshardOp, sdy::ShardingConstraintOp>(op) ||
      nameOf(op) == "shift_right_logical")
    return first;
  if (nameOf(op) == "add") return first + last;
  if (nameOf(op) == "multiply") return first * last;
  return std::nullopt;
}

}  // namespace

void narrowLongIntegers(func::FuncOp main) {
  DenseMap<Value, double> bounds;
  SmallVector<Operation*> narrowed;
  bool fits = true;
  main.walk([&](Operation* op) {
    if (op->getNumResults() == 1 && isLong(op->getResult(0))) {
      const std::optional<double> bound = boundOf(op, bounds);
      fits = fits && bound && *bound <= UINT32_MAX;
      bounds[op->getResult(0)] = bound.value_or(0);
      narrowed.push_back(op);
    } else if (llvm::any_of(op->getOperands(), isLong) && nameOf(op) != "convert") {
      fits = false;
    }
  });
  if (!fits) return;  // The first of them is then reported for its type.
  for (Operation* op : narrowed) {
    ArrayBuilder b(op);
    const Type word = b.getIntegerType(32, /*isSigned=*/false);
    Value result = op->getResult(0);
    if (isa<hlo::ConstantOp>(op)) {
      replace(op, b.splat(bounds.at(result), word, shapeOf(result)));
    } else {
      result.setType(RankedTensorType::get(shapeOf(result), word));
    }
  }
}

}  // namespace tpusim::program
