// StableHLO's elementwise operations on the vectors of a kernel.
//
// A chain of bf16 operations is computed in f32, and rounded only where it is stored, compared or
// multiplied on the MXU. That is the excess precision that XLA allows itself too. A chip that has
// bf16 arithmetic uses it on operands that are still bf16.
#pragma once

#include "compiler/program/kernels/kernel_builder.h"

namespace tpusim::program {

/// Part of an array. Along an axis of size 1 it is the same all the way.
struct Tile {
  Value vector;
  /// The program's type for it, and the one that `vector` has. Both have their sign.
  Type element;
  Type held;
  /// Whether `element` holds each of its values.
  bool is_rounded = true;
  /// Whether the two differ by a cast of the user's, which is made only once it is needed.
  bool has_pending_cast = false;
};
using Tiles = SmallVector<Tile, 2>;

class Elements {
 public:
  Elements(KernelBuilder& builder, const isa::Generation& chip) : b_(builder), chip_(chip) {}

  /// To and from the form in memory.
  static Tile loaded(Value vector, Type element);
  Value stored(const Tile& tile);
  /// To and from f32 or i32, which nothing is rounded on the way to.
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
  /// An operation of two operands by its name. `op` is blamed for an error.
  Tile apply(StringRef name, ArrayRef<Tile> operands, Operation* op);
  /// A region of scalar operations.
  Tiles call(mlir::Region& function, ArrayRef<Tile> arguments);

 private:
  Value as(const Tile& tile, Type type);
  Value cast(Value vector, Type from, Type to, bool is_users);
  /// In the type that arithmetic is done in, and all of one shape.
  Values widened(ArrayRef<Tile> tiles);
  Values alike(Values vectors);
  Tile result(Value wide, Type element);
  Tile compare(hlo::CompareOp op, ArrayRef<Tile> operands);
  Tile nextAfter(const Tile& from, const Tile& to);
  Value applyToIntegers(StringRef name, ValueRange in, Type element);

  KernelBuilder& b_;
  const isa::Generation& chip_;
};

/// A function of f32 vectors, by its name in StableHLO or CHLO. Null if there is none. It is in
/// functions.cc.
Value applyToFloats(KernelBuilder& b, StringRef name, ValueRange operands);

/// Builds the operation of this name, whose result is like its last operand.
Value build(KernelBuilder& b, StringRef name, ValueRange operands);
/// A splat in the shape and the type of `like`.
Value integerLike(KernelBuilder& b, Value like, int64_t value);

}  // namespace tpusim::program
