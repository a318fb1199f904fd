// Finds the remainder of a dynamic index modulo a number. It uses exactly the real compiler's
// rules, so that it proves the same indices to be aligned.
//
// It looks through constants, `index_cast`, `assume_multiple`, sums, differences, products, signed
// minima and remainders, selects, division by a constant, and the induction variable of `scf.for`.
// Like the real one it takes the arithmetic not to overflow; a check at run time stands behind it.
#pragma once

#include <optional>
#include <string>

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// The remainder, from 0 to `divisor - 1`. Empty if it is not known at compile time.
std::optional<int64_t> remainderOf(Value index, int64_t divisor);

inline bool isProvenMultiple(Value index, int64_t divisor) {
  return remainderOf(index, divisor) == 0;
}

/// Explains to the user how an index is computed, and what follows for its alignment:
///
///     The index is a * 128 + 32, where
///       a is a scalar loaded at kernel.py:7
///     It is proven misaligned: its remainder is always 32.
std::string explain(Value index, int64_t divisor);

}  // namespace tpusim::compiler
