#include "compiler/program/ir/array_builder.h"

namespace tpusim::program {
namespace {

RankedTensorType arrayOf(ArrayRef<int64_t> shape, Type element) {
  return RankedTensorType::get(shape, element);
}

mlir::TypedAttr floatIdentityOf(StringRef combiner, mlir::FloatType type) {
  if (combiner == "add" || combiner == "multiply")
    return mlir::FloatAttr::get(type, combiner == "add" ? 0.0 : 1.0);
  if (combiner != "maximum" && combiner != "minimum") return nullptr;
  const llvm::fltSemantics& semantics = type.getFloatSemantics();
  const bool is_negative = combiner == "maximum";
  if (llvm::APFloat::semanticsHasInf(semantics))
    return mlir::FloatAttr::get(type, llvm::APFloat::getInf(semantics, is_negative));
  const bool is_signed = llvm::APFloat::semanticsHasSignedRepr(semantics);
  return mlir::FloatAttr::get(type, is_negative && !is_signed
                                        ? llvm::APFloat::getSmallest(semantics)
                                        : llvm::APFloat::getLargest(semantics, is_negative));
}

}  // namespace

mlir::TypedAttr identityOf(StringRef combiner, Type element) {
  if (const auto real = dyn_cast<mlir::FloatType>(element)) return floatIdentityOf(combiner, real);
  const unsigned bits = element.getIntOrFloatBitWidth();
  const bool is_signed = !element.isUnsignedInteger() && bits > 1;
  using llvm::APInt;
  const std::optional<APInt> value =
      llvm::StringSwitch<std::optional<APInt>>(combiner)
          .Cases({"add", "or", "xor"}, APInt::getZero(bits))
          .Case("multiply", APInt(bits, 1))
          .Case("and", APInt::getAllOnes(bits))
          .Case("maximum", is_signed ? APInt::getSignedMinValue(bits) : APInt::getZero(bits))
          .Case("minimum", is_signed ? APInt::getSignedMaxValue(bits) : APInt::getAllOnes(bits))
          .Default(std::nullopt);
  return value ? mlir::IntegerAttr::get(element, *value) : nullptr;
}

Value ArrayBuilder::splat(mlir::TypedAttr value, ArrayRef<int64_t> shape) {
  const RankedTensorType type = arrayOf(shape, value.getType());
  return hlo::ConstantOp::create(*this, type,
                                 mlir::DenseElementsAttr::get(type, mlir::Attribute(value)));
}

Value ArrayBuilder::splat(double value, Type element, ArrayRef<int64_t> shape) {
  if (isa<mlir::FloatType>(element)) return splat(getFloatAttr(element, value), shape);
  const llvm::APInt bits(element.getIntOrFloatBitWidth(), static_cast<int64_t>(value),
                         /*isSigned=*/true, /*implicitTrunc=*/true);
  return splat(getIntegerAttr(element, bits), shape);
}

Value ArrayBuilder::iota(ArrayRef<int64_t> shape, int64_t axis) {
  return hlo::IotaOp::create(*this, arrayOf(shape, getI32Type()), axis);
}

Value ArrayBuilder::empty(ArrayRef<int64_t> shape, Type element) {
  return EmptyOp::create(*this, arrayOf(shape, element));
}

Value ArrayBuilder::perDevice(ArrayRef<int32_t> values) {
  if (llvm::all_equal(values)) return splat(values.front(), getI32Type());
  return PerDeviceOp::create(*this, arrayOf({}, getI32Type()), getI32TensorAttr(values));
}

Value ArrayBuilder::map(StringRef name, ValueRange operands) {
  return OpBuilder::create(getLoc(), getStringAttr("stablehlo." + name), operands,
                           operands.back().getType())
      ->getResult(0);
}

Value ArrayBuilder::compare(hlo::Direction direction, Value lhs, Value rhs) {
  return hlo::CompareOp::create(*this, arrayOf(shapeOf(lhs), getI1Type()), lhs, rhs, direction,
                                nullptr);
}

Value ArrayBuilder::convert(Value value, Type element) {
  if (elementOf(value) == element) return value;
  return OpBuilder::create(getLoc(), getStringAttr("stablehlo.convert"), value,
                           arrayOf(shapeOf(value), element))
      ->getResult(0);
}

Value ArrayBuilder::bitcast(Value value, Type element) {
  if (elementOf(value) == element) return value;
  return OpBuilder::create(getLoc(), getStringAttr("stablehlo.bitcast_convert"), value,
                           arrayOf(shapeOf(value), element))
      ->getResult(0);
}

Value ArrayBuilder::reshape(Value value, ArrayRef<int64_t> shape) {
  if (shapeOf(value) == shape) return value;
  return hlo::ReshapeOp::create(*this, arrayOf(shape, elementOf(value)), value);
}

Value ArrayBuilder::transpose(Value value, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order)) return value;
  return hlo::TransposeOp::create(*this, arrayOf(pick(shapeOf(value), order), elementOf(value)),
                                  value, order);
}

Value ArrayBuilder::untranspose(Value value, ArrayRef<int64_t> order) {
  Sizes inverse(order.size());
  for (const auto [position, axis] : llvm::enumerate(order))
    inverse[axis] = static_cast<int64_t>(position);
  return transpose(value, inverse);
}

Value ArrayBuilder::broadcast(Value value, ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) {
  if (shapeOf(value) == shape && llvm::is_sorted(axes)) return value;
  return hlo::BroadcastInDimOp::create(*this, arrayOf(shape, elementOf(value)), value, axes);
}

Value ArrayBuilder::slice(Value value, ArrayRef<int64_t> starts, ArrayRef<int64_t> sizes) {
  if (shapeOf(value) == sizes) return value;
  Sizes limits;
  for (const auto [start, size] : llvm::zip(starts, sizes)) limits.push_back(start + size);
  return hlo::SliceOp::create(*this, arrayOf(sizes, elementOf(value)), value, starts, limits,
                              Sizes(sizes.size(), 1));
}

Value ArrayBuilder::sliceAlong(Value value, int64_t axis, int64_t start, int64_t size) {
  Sizes starts(rankOf(value), 0);
  Sizes sizes(shapeOf(value));
  starts[axis] = start;
  sizes[axis] = size;
  return slice(value, starts, sizes);
}

Value ArrayBuilder::pad(Value value, Value filler, ArrayRef<int64_t> low, ArrayRef<int64_t> high,
                        ArrayRef<int64_t> interior) {
  const Sizes gaps = interior.empty() ? Sizes(low.size(), 0) : Sizes(interior);
  if (llvm::all_of(joined({low, high, gaps}), [](int64_t amount) { return amount == 0; }))
    return value;
  Sizes shape;
  for (const auto [size, before, after, gap] : llvm::zip(shapeOf(value), low, high, gaps))
    shape.push_back(before + size + std::max<int64_t>(size - 1, 0) * gap + after);
  return hlo::PadOp::create(*this, arrayOf(shape, elementOf(value)), value, filler, low, high,
                            gaps);
}

Value ArrayBuilder::extend(Value value, ArrayRef<int64_t> shape) {
  if (shapeOf(value) == shape) return value;
  return update(empty(shape, elementOf(value)), value, Sizes(shape.size(), 0));
}

Value ArrayBuilder::update(Value array, Value part, ArrayRef<int64_t> starts) {
  const Values constants = llvm::map_to_vector(
      starts, [&](int64_t start) { return splat(static_cast<double>(start), getI32Type()); });
  return hlo::DynamicUpdateSliceOp::create(*this, array.getType(), array, part, constants);
}

Value ArrayBuilder::materialize(Value value) {
  return hlo::BarrierOp::create(*this, value.getType(), value).getResult(0);
}

hlo::DotGeneralOp ArrayBuilder::dot(Value lhs, Value rhs, hlo::DotAxesAttr axes, Type element) {
  const Sizes lhs_free = hlo::freeAxes(rankOf(lhs), axes.getLhsBatchingDimensions(),
                                       axes.getLhsContractingDimensions());
  const Sizes rhs_free = hlo::freeAxes(rankOf(rhs), axes.getRhsBatchingDimensions(),
                                       axes.getRhsContractingDimensions());
  const Sizes shape = joined({pick(shapeOf(lhs), axes.getLhsBatchingDimensions()),
                              pick(shapeOf(lhs), lhs_free), pick(shapeOf(rhs), rhs_free)});
  return hlo::DotGeneralOp::create(*this, arrayOf(shape, element), lhs, rhs, axes, nullptr,
                                   nullptr);
}

void ArrayBuilder::fill(mlir::Region& region, ArrayRef<Type> arguments, ScalarFunction function) {
  const InsertionGuard guard(*this);
  Block* block = createBlock(&region);
  for (const Type element : arguments) block->addArgument(arrayOf({}, element), getLoc());
  hlo::ReturnOp::create(*this, function(block->getArguments()));
}

Values ArrayBuilder::apply(mlir::Region& function, ValueRange arguments) {
  mlir::IRMapping values;
  for (const auto [parameter, argument] : llvm::zip(function.getArguments(), arguments))
    values.map(parameter, convert(argument, elementOf(parameter)));
  for (Operation& op : function.front().without_terminator()) {
    for (const Value operand : op.getOperands()) {
      if (!values.contains(operand) && splatOf(operand))
        values.map(operand, splat(splatOf(operand)));
    }
    clone(op, values);
  }
  return llvm::map_to_vector(function.front().back().getOperands(),
                             [&](Value result) { return values.lookupOrDefault(result); });
}

Values ArrayBuilder::reduce(ValueRange inputs, ValueRange inits, ArrayRef<int64_t> axes,
                            ScalarFunction combine) {
  const Sizes shape = pick(shapeOf(inputs[0]), hlo::freeAxes(rankOf(inputs[0]), {}, axes));
  SmallVector<Type> results;
  SmallVector<Type> arguments;
  for (const Value input : inputs) {
    results.push_back(arrayOf(shape, elementOf(input)));
    arguments.push_back(elementOf(input));
  }
  arguments.append(SmallVector<Type>(arguments));
  auto reduction = hlo::ReduceOp::create(*this, results, inputs, inits, axes);
  fill(reduction.getBody(), arguments, combine);
  return reduction.getResults();
}

Value ArrayBuilder::reduce(StringRef combiner, Value input, ArrayRef<int64_t> axes) {
  return reduce(input, splat(identityOf(combiner, elementOf(input))), axes,
                [&](ValueRange pair) { return Values{map(combiner, pair)}; })[0];
}

}  // namespace tpusim::program
