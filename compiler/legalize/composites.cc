#include "compiler/legalize/composites.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/legalize/rewriter.h"

namespace tpusim::compiler {

void expandReduceIndex(tpu::ReduceIndexOp reduction, const isa::Generation& chip) {
  using enum vector::CombiningKind;
  const bool is_max = reduction.getKind() == tpu::ReductionKind::arg_max;
  if (!isa::isFloat(formatOf(reduction.getInput().getType(), reduction)) ||
      (!is_max && reduction.getKind() != tpu::ReductionKind::arg_min)) {
    unsupportedOperation(reduction);
  }
  Rewriter b(reduction, chip, causeOf(reduction));
  const Value input = b.widen(reduction.getInput(), /*is_signed=*/true);
  const int64_t axis = reduction.getAxis();
  // A leading axis of 1 keeps every result a vector.
  Shape shape = shapeOf(input.getType());
  shape.insert(shape.begin(), 1);
  const auto typeOf = [](const Shape& sizes, Type element) {
    return VectorType::get({sizes.data(), sizes.size()}, element);
  };
  Shape kept = shape;
  kept[1 + axis] = 1;
  Shape dropped = shape;
  dropped.erase(dropped.begin() + 1 + axis);
  const auto reduce = [&](vector::CombiningKind kind, Value values, mlir::TypedAttr start) {
    return b.make<vector::MultiDimReductionOp>(kind, values,
                                               b.constant(typeOf(dropped, start.getType()), start),
                                               ArrayRef<int64_t>{1 + axis});
  };

  const Value values = b.make<vector::ShapeCastOp>(typeOf(shape, b.getF32Type()), input);
  Value extreme = reduce(is_max ? MAXIMUMF : MINIMUMF, values,
                         b.getF32FloatAttr(is_max ? -HUGE_VALF : HUGE_VALF));
  extreme = b.make<vector::BroadcastOp>(
      values.getType(), b.make<vector::ShapeCastOp>(typeOf(kept, b.getF32Type()), extreme));
  const Value is_extreme =
      b.make<arith::OrIOp>(b.make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, values, extreme),
                           b.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, values, values));
  // When several lanes tie, a real v4 gives the last. Along other axes we assume the first, as in
  // NumPy.
  const bool last_wins = axis + 2 == std::ssize(shape);
  const mlir::TypedAttr none = b.getI32IntegerAttr(last_wins ? INT32_MIN : INT32_MAX);
  const VectorType indices = typeOf(shape, b.getI32Type());
  const Value positions =
      b.make<tpu::IotaOp>(indices, ArrayRef<int32_t>{static_cast<int32_t>(1 + axis)});
  const Value found =
      reduce(last_wins ? MAXSI : MINSI,
             b.make<arith::SelectOp>(is_extreme, positions, b.constant(indices, none)), none);
  b.replaceWith(b.make<vector::ShapeCastOp>(reduction.getType(), found));
}

void expandRoll(tpu::RotateOp roll, const isa::Generation& chip) {
  if (constantCodeOf(roll.getAmount()) || roll->hasAttr(tpu::kCauseAttr)) return;
  Rewriter b(roll, chip, causeOf(roll));
  const auto number = [&](int64_t value) {
    return b.constant(b.getI32Type(), b.getI32IntegerAttr(static_cast<int32_t>(value)));
  };
  const auto rolled = [&](Value value, Value amount) {
    return b.make<tpu::RotateOp>(value, amount, roll.getDimensionAttr(), nullptr, nullptr);
  };
  const int64_t size = roll.getType().getDimSize(roll.getDimension());
  const Value amount = b.make<arith::RemUIOp>(
      b.make<arith::AddIOp>(b.make<arith::RemSIOp>(roll.getAmount(), number(size)), number(size)),
      number(size));

  const Type element = roll.getType().getElementType();
  const bool selects_narrow =
      bitsOf(element, roll) >= 8 && chip.vpu.features.contains(isa::Feature::kPackedSelect);
  Value value = roll.getValue();
  if (roll.getStride().value_or(0) != 0)
    value = b.make<tpu::RotateOp>(value, number(0), roll.getDimensionAttr(), roll.getStrideAttr(),
                                  roll.getStrideDimensionAttr());
  if (!selects_narrow && !isMask(element)) value = b.widen(value, /*is_signed=*/true);
  int64_t step = 1;
  if (roll.getDimension() + 1 == roll.getType().getRank() && size % isa::TensorCore::kLanes == 0) {
    step = isa::TensorCore::kLanes;
    value = rolled(value, b.make<arith::AndIOp>(amount, number(step - 1)));
  }
  for (; step < size; step *= 2) {
    const Value is_set = b.make<arith::CmpIOp>(
        arith::CmpIPredicate::ne, b.make<arith::AndIOp>(amount, number(step)), number(0));
    value = b.make<arith::SelectOp>(is_set, rolled(value, number(step)), value);
  }
  b.replaceWith(b.narrow(value, element));
}

void expandGather(tpu::GatherOp gather, const isa::Generation& chip) {
  if (gather.getDimensions().size() != 1)
    unsupported(gather, "a gather along several axes at once");
  Rewriter b(gather, chip, causeOf(gather));
  VectorType type = gather.getType();
  if (gather.getSource().getType().getDimSize(gather.getDimensions()[0]) == 1)
    return b.replaceWith(b.make<vector::BroadcastOp>(type, gather.getSource()));
  if (!isNarrow(type) && !isNarrow(gather.getIndices().getType())) return;
  // A gather only moves bits, so it works on integers of the same width.
  const Type codes = b.getIntegerType(type.getElementTypeBitWidth());
  const auto as = [&](Value value, Type element) {
    const Type wanted = withElement(value.getType(), element);
    return wanted == value.getType() ? value : b.make<arith::BitcastOp>(wanted, value);
  };
  const Value source = b.widen(as(gather.getSource(), codes), /*is_signed=*/false);
  const Value picked = b.make<tpu::GatherOp>(type.clone(b.getI32Type()), source,
                                             b.widen(gather.getIndices(), /*is_signed=*/true),
                                             gather.getDimensions());
  b.replaceWith(as(b.narrow(picked, codes), type.getElementType()));
}

void expandStochasticConvert(tpu::StochasticConvertOp convert, const Policy& policy) {
  const auto hasIt = [](const isa::Generation& chip) {
    return chip.vpu.features.contains(isa::Feature::kStochasticRounding);
  };
  if (!hasIt(policy.chip))
    policy.permit(convert, {Evidence::kRefuses, "stochastic rounding",
                            "add the random bits and mask them off by hand",
                            "Stochastic convert not supported", "", hasIt});
  const isa::Format format = formatOf(convert.getType(), convert);
  if (isa::bitsOf(format) == 32 || format == isa::Format::kE8m0) unsupportedOperation(convert);
  Rewriter b(convert, policy.chip, isa::Cause::kCast);
  const Value x = convert.getInput();
  const Type words = convert.getRandom().getType();
  const auto bits = [&](uint32_t value) {
    return b.constant(words, b.getI32IntegerAttr(static_cast<int32_t>(value)));
  };
  const auto real = [&](float value) { return b.constant(x.getType(), b.getF32FloatAttr(value)); };
  const auto asWords = [&](Value value) { return b.make<arith::BitcastOp>(words, value); };
  const auto asReal = [&](Value value) { return b.make<arith::BitcastOp>(x.getType(), value); };

  if (!isa::isFloat(format)) {
    // The top 24 random bits, as a fraction, decide whether the part after the point rounds up.
    const Value fraction = b.make<arith::MulFOp>(
        b.make<arith::SIToFPOp>(x.getType(), b.make<arith::ShRUIOp>(convert.getRandom(), bits(8))),
        real(0x1p-24F));
    const Value below = b.make<math::FloorOp>(x);
    const Value rounds_up =
        b.make<arith::CmpFOp>(arith::CmpFPredicate::OLT, fraction, b.make<arith::SubFOp>(x, below));
    const Value whole =
        b.make<arith::SelectOp>(rounds_up, b.make<arith::AddFOp>(below, real(1)), below);
    return b.replaceWith(b.convert(whole, convert.getType().getElementType(), /*is_signed=*/true));
  }

  const isa::FloatFields fields = isa::fieldsOf(format);
  const uint32_t dropped = isa::lowBits(std::numeric_limits<float>::digits - 1 - fields.mantissa);
  const auto rounded = [&](Value value) {
    const Value noise = b.make<arith::AndIOp>(convert.getRandom(), bits(dropped));
    return asReal(
        b.make<arith::AndIOp>(b.make<arith::AddIOp>(asWords(value), noise), bits(~dropped)));
  };
  Value result;
  if (format == isa::Format::kBf16) {
    result = rounded(x);
  } else {
    // Adding the smallest normal number to a subnormal one gives it the spacing of the normal
    // numbers, so the same rounding applies.
    const Value smallest = real(std::ldexp(1.0F, 1 - fields.bias));
    const Value size = b.make<math::AbsFOp>(x);
    const Value anchor = b.make<arith::SelectOp>(
        b.make<arith::CmpFOp>(arith::CmpFPredicate::OLT, size, smallest), smallest, real(0));
    const Value magnitude =
        b.make<arith::SubFOp>(rounded(b.make<arith::AddFOp>(size, anchor)), anchor);
    result = asReal(b.make<arith::OrIOp>(asWords(magnitude),
                                         b.make<arith::AndIOp>(asWords(x), bits(isa::kSignBit))));
  }
  const Value is_weird = b.make<tpu::WeirdOp>(withElement(words, b.getI1Type()), x);
  b.replaceWith(
      b.narrow(b.make<arith::SelectOp>(is_weird, x, result), convert.getType().getElementType()));
}

}  // namespace tpusim::compiler
