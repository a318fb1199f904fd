#include "compiler/legalize/rewriter.h"

#include "compiler/types.h"

namespace tpusim::compiler {
namespace {

bool holdsFloats(Type type) { return llvm::isa<mlir::FloatType>(mlir::getElementTypeOrSelf(type)); }

}  // namespace

bool isNarrow(Type type) {
  const Type element = mlir::getElementTypeOrSelf(type);
  return element.isIntOrFloat() && element.getIntOrFloatBitWidth() < 32;
}

bool widensDirectly(Value from, Type element, bool is_signed, const isa::Generation& chip) {
  if (!llvm::isa<VectorType>(from.getType()) || holdsFloats(from.getType())) return false;
  Operation* user = from.getParentBlock()->getParentOp();
  const isa::Format source = isa::integerFormat(bitsOf(from.getType(), user), is_signed);
  return chip.vpu.direct_widening.contains({source, formatOf(element, user)});
}

Value Rewriter::constant(Type type, mlir::TypedAttr element) {
  const auto shaped = dyn_cast<VectorType>(type);
  return make<arith::ConstantOp>(shaped ? cast<mlir::TypedAttr>(mlir::DenseElementsAttr::get(shaped, element)) : element);
}

Value Rewriter::widen(Value value, bool is_signed) {
  const Type type = value.getType();
  if (!isNarrow(type)) return value;
  if (holdsFloats(type)) return make<arith::ExtFOp>(withElement(type, getF32Type()), value);
  const Type wide = withElement(type, getI32Type());
  return is_signed ? make<arith::ExtSIOp>(wide, value) : make<arith::ExtUIOp>(wide, value);
}

Value Rewriter::narrow(Value value, Type element) {
  const Type type = withElement(value.getType(), element);
  if (type == value.getType()) return value;
  return holdsFloats(type) ? make<arith::TruncFOp>(type, value) : make<arith::TruncIOp>(type, value);
}

Value Rewriter::clampTo(Value real, int bits, bool is_signed) {
  const double low = is_signed ? -std::ldexp(1.0, bits - 1) : 0;
  const auto bound = [&](double value) { return constant(real.getType(), getFloatAttr(getF32Type(), value)); };
  return make<arith::MinimumFOp>(make<arith::MaximumFOp>(real, bound(low)), bound(low + isa::lowBits(bits)));
}

Value Rewriter::convert(Value value, Type element, bool is_signed) {
  const auto toFloat = [&](Type to, Value from) {
    const Type type = withElement(from.getType(), to);
    return is_signed ? make<arith::SIToFPOp>(type, from) : make<arith::UIToFPOp>(type, from);
  };
  if (widensDirectly(value, element, is_signed, chip)) return toFloat(element, value);
  Value wide = widen(value, is_signed);
  if (holdsFloats(element) && !holdsFloats(wide.getType())) {
    is_signed |= isNarrow(value.getType());  // It fits s32, which is the conversion that the chip has.
    wide = toFloat(getF32Type(), wide);
  } else if (!holdsFloats(element) && holdsFloats(wide.getType())) {
    const Type word = withElement(wide.getType(), getI32Type());
    if (isNarrow(element)) wide = clampTo(wide, static_cast<int>(element.getIntOrFloatBitWidth()), is_signed);
    wide = is_signed || isNarrow(element) ? make<arith::FPToSIOp>(word, wide) : make<arith::FPToUIOp>(word, wide);
  }
  return narrow(wide, element);
}

}  // namespace tpusim::compiler
