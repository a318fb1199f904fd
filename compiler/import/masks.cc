#include "compiler/import/masks.h"

#include "compiler/common/types.h"
#include "compiler/dialect/stablehlo.h"

namespace tpusim::compiler {
namespace {

bool holds(Value array, unsigned width) {
  return mlir::getElementTypeOrSelf(array).isSignlessInteger(width);
}

}  // namespace

mlir::FunctionType withMasksAsWords(mlir::FunctionType type) {
  const auto widened = [](mlir::TypeRange types) {
    return llvm::map_to_vector(types, [](Type each) {
      return isMask(each) ? withElement(each, mlir::IntegerType::get(each.getContext(), 32)) : each;
    });
  };
  return type.clone(widened(type.getInputs()), widened(type.getResults()));
}

bool convertsMask(Operation* op) {
  return op->getName().getStringRef() == "stablehlo.convert" && holds(op->getOperand(0), 1) &&
         (holds(op->getResult(0), 1) || holds(op->getResult(0), 32));
}

bool isZeros(Operation* op) {
  if (auto broadcast = llvm::dyn_cast_or_null<stablehlo::BroadcastInDimOp>(op))
    return isZeros(broadcast.getInput().getDefiningOp());
  auto constant = llvm::dyn_cast_or_null<stablehlo::ConstantOp>(op);
  const auto value = constant ? dyn_cast<mlir::DenseIntElementsAttr>(constant.getValue()) : nullptr;
  return value && value.isSplat() && value.getSplatValue<llvm::APInt>().isZero();
}

bool makesMask(Operation* op) {
  auto compare = dyn_cast<stablehlo::CompareOp>(op);
  return compare && compare.getComparisonDirection() == stablehlo::Direction::NE &&
         holds(compare.getLhs(), 32) && isZeros(compare.getRhs().getDefiningOp());
}

}  // namespace tpusim::compiler
