#include "compiler/legalize/composites.h"

#include "compiler/diagnostics.h"
#include "compiler/legalize/rewriter.h"
#include "compiler/types.h"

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
  // Of equal lanes a real v4 gives the last. Along other axes the first is assumed, as in NumPy.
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
  if (roll.getStride().value_or(0) != 0) unsupported(roll, "a roll with a stride");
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
  Value value = selects_narrow || isMask(element) ? Value(roll.getValue())
                                                  : b.widen(roll.getValue(), /*is_signed=*/true);
  int64_t step = 1;
  if (roll.getDimension() + 1 == roll.getType().getRank() && size % isa::kLanes == 0) {
    step = isa::kLanes;
    value = rolled(value, b.make<arith::AndIOp>(amount, number(step - 1)));
  }
  for (; step < size; step *= 2) {
    const Value is_set = b.make<arith::CmpIOp>(
        arith::CmpIPredicate::ne, b.make<arith::AndIOp>(amount, number(step)), number(0));
    value = b.make<arith::SelectOp>(is_set, rolled(value, number(step)), value);
  }
  b.replaceWith(b.narrow(value, element));
}

}  // namespace tpusim::compiler
