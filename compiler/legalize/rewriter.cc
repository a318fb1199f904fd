#include "compiler/legalize/rewriter.h"

#include <ranges>

#include "compiler/common/types.h"

namespace tpusim::compiler {
namespace {

bool holdsFloats(Type type) { return llvm::isa<mlir::FloatType>(mlir::getElementTypeOrSelf(type)); }

/// A float format of intermediate width that holds every value of `from`, and that the chip can
/// convert from `from` and to `to`. Two such steps take fewer instructions than going through 32
/// bits.
std::optional<isa::Format> exactStepBetween(isa::Format from, isa::Format to,
                                            const isa::Generation& chip) {
  for (const isa::Format middle : all<isa::Format>()) {
    if (!isa::isFloat(middle) || isa::bitsOf(middle) <= isa::bitsOf(from) ||
        isa::bitsOf(middle) >= isa::bitsOf(to) || !chip.converts(from, middle) ||
        !chip.converts(middle, to))
      continue;
    const auto survives = [&](uint32_t code) {
      const uint32_t wide = isa::widen(from, code);
      return isa::widen(middle, isa::narrow(middle, wide)) == wide;
    };
    if (std::ranges::all_of(std::views::iota(0U, 1U << isa::bitsOf(from)), survives)) return middle;
  }
  return std::nullopt;
}

}  // namespace

bool isNarrow(Type type) {
  const Type element = mlir::getElementTypeOrSelf(type);
  return element.isIntOrFloat() && element.getIntOrFloatBitWidth() < 32;
}

bool isOneStep(isa::Format from, isa::Format to, const isa::Generation& chip) {
  const int wide_sides = (isa::bitsOf(from) == 32 ? 1 : 0) + (isa::bitsOf(to) == 32 ? 1 : 0);
  if (wide_sides >= (isa::isFloat(from) == isa::isFloat(to) ? 1 : 2)) return true;
  if (!chip.converts(from, to) || isa::bitsOf(from) == isa::bitsOf(to)) return false;
  // A pack halves the width. Only a 32-bit float can also be rounded in place.
  return isa::bitsOf(from) < isa::bitsOf(to) ||
         (isa::isFloat(from) && (wide_sides == 1 || isa::bitsOf(from) == 2 * isa::bitsOf(to)));
}

Value Rewriter::constant(Type type, mlir::TypedAttr element) {
  const auto shaped = dyn_cast<VectorType>(type);
  return make<arith::ConstantOp>(
      shaped ? cast<mlir::TypedAttr>(mlir::DenseElementsAttr::get(shaped, element)) : element);
}

Value Rewriter::widen(Value value, bool is_signed) {
  const Type type = value.getType();
  if (!isNarrow(type)) return value;
  // The cast of a constant is folded, because a constant can be made in any layout, while the
  // result of a cast might need a relayout.
  if (const std::optional<uint32_t> code = constantCodeOf(value); code && holdsFloats(type)) {
    const float number = isa::floatOf(isa::widen(formatOf(type, op_), *code));
    return constant(withElement(type, getF32Type()), getF32FloatAttr(number));
  }
  if (holdsFloats(type)) return make<arith::ExtFOp>(withElement(type, getF32Type()), value);
  const Type wide = withElement(type, getI32Type());
  return is_signed ? make<arith::ExtSIOp>(wide, value) : make<arith::ExtUIOp>(wide, value);
}

Value Rewriter::narrow(Value value, Type element) {
  const Type type = withElement(value.getType(), element);
  if (type == value.getType()) return value;
  return holdsFloats(type) ? make<arith::TruncFOp>(type, value)
                           : make<arith::TruncIOp>(type, value);
}

Value Rewriter::clampTo(Value real, int bits, bool is_signed) {
  const double low = is_signed ? -std::ldexp(1.0, bits - 1) : 0;
  const auto bound = [&](double value) {
    return constant(real.getType(), getFloatAttr(getF32Type(), value));
  };
  return make<arith::MinimumFOp>(make<arith::MaximumFOp>(real, bound(low)),
                                 bound(low + isa::lowBits(bits)));
}

Value Rewriter::convert(Value value, Type element, bool is_signed) {
  const auto toFloat = [&](Type to, Value from) {
    const Type type = withElement(from.getType(), to);
    return is_signed ? make<arith::SIToFPOp>(type, from) : make<arith::UIToFPOp>(type, from);
  };
  isa::Format from = formatOf(value.getType(), op_);
  if (!isa::isFloat(from)) from = isa::integerFormat(isa::bitsOf(from), is_signed);
  const isa::Format to = formatOf(element, op_);
  if (llvm::isa<VectorType>(value.getType()) && !isMask(element) &&
      isa::bitsOf(from) < isa::bitsOf(to) && isOneStep(from, to, chip)) {
    const Type type = withElement(value.getType(), element);
    if (isa::isFloat(from)) return make<arith::ExtFOp>(type, value);
    if (isa::isFloat(to)) return toFloat(element, value);
    return is_signed ? make<arith::ExtSIOp>(type, value) : make<arith::ExtUIOp>(type, value);
  }
  if (llvm::isa<VectorType>(value.getType()) && isa::isFloat(from) && !isMask(element)) {
    if (const std::optional<isa::Format> middle = exactStepBetween(from, to, chip))
      return convert(convert(value, typeOf(*middle, getContext()), is_signed), element, is_signed);
  }
  Value wide = widen(value, is_signed);
  if (holdsFloats(element) && !holdsFloats(wide.getType())) {
    is_signed |=
        isNarrow(value.getType());  // It fits s32, which is the conversion that the chip has.
    wide = toFloat(getF32Type(), wide);
  } else if (!holdsFloats(element) && holdsFloats(wide.getType())) {
    const Type word = withElement(wide.getType(), getI32Type());
    if (isNarrow(element))
      wide = clampTo(wide, static_cast<int>(element.getIntOrFloatBitWidth()), is_signed);
    wide = is_signed || isNarrow(element) ? make<arith::FPToSIOp>(word, wide)
                                          : make<arith::FPToUIOp>(word, wide);
  }
  return narrow(wide, element);
}

}  // namespace tpusim::compiler
