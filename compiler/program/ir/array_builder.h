// Builds StableHLO with shapes worked out, in the manner of `jax.lax`.
#pragma once

#include "compiler/program/ir/ir.h"

namespace tpusim::program {

class ArrayBuilder : public mlir::ImplicitLocOpBuilder {
 public:
  /// Builds in front of `op`, with its location.
  explicit ArrayBuilder(Operation* op, Listener* listener = nullptr)
      : ImplicitLocOpBuilder(op->getLoc(), op, listener) {}

  Value splat(mlir::TypedAttr value, ArrayRef<int64_t> shape = {});
  Value splat(double value, Type element, ArrayRef<int64_t> shape = {});
  Value splatLike(double value, Value like) { return splat(value, elementOf(like), shapeOf(like)); }
  Value iota(ArrayRef<int64_t> shape, int64_t axis);
  Value empty(ArrayRef<int64_t> shape, Type element);
  /// An s32 scalar that has another value on each device.
  Value perDevice(ArrayRef<int32_t> values);

  /// An elementwise operation by its name, such as "add". Its result is like its last operand.
  Value map(StringRef name, ValueRange operands);
  Value map(StringRef name, Value lhs, double rhs) { return map(name, {lhs, splatLike(rhs, lhs)}); }
  Value compare(hlo::Direction direction, Value lhs, Value rhs);
  Value compare(hlo::Direction direction, Value lhs, double rhs) {
    return compare(direction, lhs, splatLike(rhs, lhs));
  }
  Value select(Value condition, Value yes, Value no) { return map("select", {condition, yes, no}); }
  Value clamp(Value value, double low, double high) {
    return map("minimum", map("maximum", value, low), high);
  }
  Value convert(Value value, Type element);
  Value bitcast(Value value, Type element);

  Value reshape(Value value, ArrayRef<int64_t> shape);
  /// Axis i of the result is axis `order[i]`.
  Value transpose(Value value, ArrayRef<int64_t> order);
  /// The inverse of `transpose` with the same `order`.
  Value untranspose(Value value, ArrayRef<int64_t> order);
  /// Axis i of the value becomes axis `axes[i]`.
  Value broadcast(Value value, ArrayRef<int64_t> shape, ArrayRef<int64_t> axes = {});
  Value slice(Value value, ArrayRef<int64_t> starts, ArrayRef<int64_t> sizes);
  Value sliceAlong(Value value, int64_t axis, int64_t start, int64_t size);
  /// Padding may be negative. An empty `interior` is none.
  Value pad(Value value, Value filler, ArrayRef<int64_t> low, ArrayRef<int64_t> high,
            ArrayRef<int64_t> interior = {});
  /// Pads `value` at the high end of each axis to `shape`. The padding has no defined value.
  Value extend(Value value, ArrayRef<int64_t> shape);
  Value update(Value array, Value part, ArrayRef<int64_t> starts);
  /// Makes `value` an array of its own, which nothing is fused across.
  Value materialize(Value value);

  /// The result has the batched axes, then the free ones of the left operand and of the right.
  hlo::DotGeneralOp dot(Value lhs, Value rhs, hlo::DotAxesAttr axes, Type element);

  using ScalarFunction = llvm::function_ref<Values(ValueRange)>;
  /// Fills a region with a function of scalars that have these element types.
  void fill(mlir::Region& region, ArrayRef<Type> arguments, ScalarFunction function);
  /// Inlines such a region at the insertion point.
  Values apply(mlir::Region& function, ValueRange arguments);
  /// `combine` gets the running values, and then the next element of each input.
  Values reduce(ValueRange inputs, ValueRange inits, ArrayRef<int64_t> axes,
                ScalarFunction combine);
  /// Reduces with the elementwise operation of this name, such as "add" or "maximum".
  Value reduce(StringRef combiner, Value input, ArrayRef<int64_t> axes);
};

/// The identity of a reduction with this elementwise operation. Null if it has none.
mlir::TypedAttr identityOf(StringRef combiner, Type element);

}  // namespace tpusim::program
