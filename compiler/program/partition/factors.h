// Which axes of an operation's operands and results run together. Those are called factors: the
// result's axis i is factor i, and the summed ones follow. Devices can share out a factor, and each
// then does the same operation on its part.
//
//     dot of [b, m, k] and [b, k, n]:   result {0, 1, 2}, operands {0, 1, 3} and {0, 3, 2}
#pragma once

#include "compiler/program/ir/ir.h"

namespace tpusim::program {

struct Factors {
  /// For an axis that every device needs all of.
  static constexpr int64_t kWhole = -1;

  /// Of each result alike.
  Sizes result;
  SmallVector<Sizes> operands;
  int64_t count = 0;
  /// The elementwise operation that combines the devices' results over a summed factor.
  StringRef combiner = "add";
};

/// `shapes` are those of the whole operands. An operation that it does not know has no factors.
Factors factorsOf(Operation* op, ArrayRef<Sizes> shapes);

}  // namespace tpusim::program
