// StableHLO's elementwise operations on the vectors of a kernel.
//
// A chain of bf16 operations is computed in f32, and rounded only where it is stored, compared or
// multiplied on the MXU. That is the excess precision that XLA allows itself too. A chip that has
// bf16 arithmetic uses it on operands that are still bf16.
#pragma once

#include "compiler/program/kernels/kernel_builder.h"

namespace tpusim::program {

/// A vector that holds part of an array. An axis of size 1 stands for a broadcast along that axis.
struct Tile {
  Value vector;
  /// `element` is the type that the program gives the values, and `held` is the type in which
  /// `vector` holds them. Both keep their signedness.
  Type element;
  Type held;
  /// Whether the values have been rounded to `element`.
  bool is_rounded = true;
  /// Whether the user wrote a cast from `held` to `element`. It is emitted only when it is needed.
  bool has_pending_cast = false;
};
using Tiles = SmallVector<Tile, 2>;

class Elements {
 public:
  Elements(KernelBuilder& builder, const isa::Generation& chip) : b_(builder), chip_(chip) {}

  /// Convert from and to the form that the values have in memory.
  static Tile loaded(Value vector, Type element);
  Value stored(const Tile& tile);
  /// Convert to and from f32 or i32, without any rounding.
  Value word(const Tile& tile);
  static Tile ofWord(Value vector, Type element, bool is_rounded = false);
  static Type wordTypeOf(Type element);
  Value mask(const Tile& tile) { return as(tile, b_.getI1Type()); }

  Tile constant(mlir::TypedAttr value);
  Tile rounded(const Tile& tile);
  Tile convert(const Tile& tile, Type element);
  Tile select(Value mask, const Tile& yes, const Tile& no);
  Tile broadcast(Tile tile, ArrayRef<int64_t> shape);

  /// Throws if `op` has no kernel.
  Tile apply(Operation* op, ArrayRef<Tile> operands);
  /// Applies a binary operation, given by its name. An error is reported at `op`.
  Tile apply(StringRef name, ArrayRef<Tile> operands, Operation* op);
  /// Applies a region of scalar operations to whole tiles.
  Tiles call(mlir::Region& function, ArrayRef<Tile> arguments);

 private:
  Value as(const Tile& tile, Type type);
  Value cast(Value vector, Type from, Type to, bool is_users);
  /// The tiles in the type in which arithmetic is done, broadcast to one shape.
  Values widened(ArrayRef<Tile> tiles);
  Values alike(Values vectors);
  Tile result(Value wide, Type element);
  Tile compare(hlo::CompareOp op, ArrayRef<Tile> operands);
  Tile nextAfter(const Tile& from, const Tile& to);
  Value applyToIntegers(StringRef name, ValueRange in, Type element);

  KernelBuilder& b_;
  const isa::Generation& chip_;
};

/// Applies a function to f32 vectors, given its name in StableHLO or CHLO. Returns null for an
/// unknown name. It is defined in functions.cc.
Value applyToFloats(KernelBuilder& b, StringRef name, ValueRange operands);

/// Builds the operation of this name, whose result is like its last operand.
Value build(KernelBuilder& b, StringRef name, ValueRange operands);
/// A splat in the shape and the type of `like`.
Value integerLike(KernelBuilder& b, Value like, int64_t value);

}  // namespace tpusim::program
