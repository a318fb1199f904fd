// Finds which axes of an operation's operands and results correspond. As in Shardy, each set of
// corresponding axes is called a *factor*. Axis i of the result is factor i, and the factors that
// are summed over come after those. Devices can divide a factor among themselves, and each then
// does the same operation on its part.
//
//     dot of [b, m, k] and [b, k, n]:   result {0, 1, 2}, operands {0, 1, 3} and {0, 3, 2}
#pragma once

#include "compiler/program/ir/ir.h"

namespace tpusim::program {

struct Factors {
  /// For an axis that every device needs all of.
  static constexpr int64_t kWhole = -1;

  /// The factor of each axis of the result. All results have the same.
  Sizes result;
  SmallVector<Sizes> operands;
  int64_t count = 0;
  /// The elementwise operation that combines the devices' results over a summed factor.
  StringRef combiner = "add";
};

/// `shapes` are the shapes of the whole operands. An unknown operation has no factors, so it runs
/// replicated.
Factors factorsOf(Operation* op, ArrayRef<Sizes> shapes);

}  // namespace tpusim::program
