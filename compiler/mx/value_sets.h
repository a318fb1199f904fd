// Finds the small set of values that the elements of a vector can take.
//
// Kernels decode E2M1 and E8M0 in many ways: a cast, shifts and masks, a chain of selects. Rather
// than know each idiom, this runs the decoding on every code. It starts where the choice is small
// (a constant, a type of at most 8 bits, a word after a mask, a shift or a clamp) and tabulates
// each elementwise operation from there:
//
//     %code  = load : i8                          0, 1, ..., 255
//     %low   = minsi (extui %code), 130           0, 1, ..., 130, 130, ...
//     %power = bitcast (shli %low, 23) : f32      0, 2^-126, ..., 8, 8, ...
#pragma once

#include <optional>

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Whether each element of the result is an element of an operand.
bool onlyMovesElements(Operation* op);

class ValueSets {
 public:
  /// A superset of the values that an element of `floats` can take. Empty if no such set is known.
  std::optional<SmallVector<llvm::APFloat>> of(Value floats);

 private:
  /// The values of a vector, as a function of the values of `root`. Entry i of two tables with the
  /// same root comes from the same value of that root.
  struct Table {
    Value root;
    SmallVector<mlir::Attribute, 0> entries;
  };

  std::optional<Table> tableOf(Value value, int depth);
  std::optional<Table> derive(Operation* op, int depth);
  std::optional<Table> moved(Operation* op, int depth);
  std::optional<Table> computed(Operation* op, int depth);
  std::optional<Table> narrowed(Operation* op, int depth);
  /// For a binary integer operation with one constant operand, returns the other operand and the
  /// constant.
  std::optional<std::pair<Value, int64_t>> withConstant(Operation* op, int depth);

  llvm::DenseMap<Value, std::optional<Table>> tables_;
};

}  // namespace tpusim::compiler
