// The `mx` folder decides when the scales of an MXFP4 matmul may move from its operands to its
// result. The *direct* form scales each element and then multiplies. The *factored* form multiplies
// the unscaled elements and scales the sum, which is cheaper. The parts:
//
//     block_dot.h     computes one block's dot product in both forms
//     condition.h     the ranges of scales for which both forms give the same bits
//     candidate.h     finds matmuls in the direct form, with value_sets.h and vector_view.h
//     rewrite.h       rewrites them, with a guard from code_check.h if need be
//
// The question of when the forms agree is from a paper by Shreyas Vinayakumar. The constants are
// our own derivation, which docs/how-to/mxfp4.md gives.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compiler/mx/block_dot.h"
#include "compiler/mx/mxfp4.h"

namespace tpusim::mx {

/// A closed range of exponent codes: E8M0 scales, or the exponent fields of f32 or bf16.
struct CodeRange {
  int low = 0;
  int high = kNanCode;

  /// From "LOW:HIGH" or one code. `name` is for the error.
  static CodeRange parse(std::string_view text, std::string_view name);
  bool contains(CodeRange other) const { return low <= other.low && other.high <= high; }
  bool operator==(const CodeRange&) const = default;
};

/// The condition on two operands: the codes of each must lie in its own range, and the sum of two
/// codes in a third.
struct Condition {
  CodeRange a;
  CodeRange b;
  CodeRange sum;

  /// The condition for two MXFP4 blocks. It is sharp: the forms agree for all elements if and only
  /// if it holds. It depends on the summation tree only through `larger_child`, the number of
  /// leaves under the root's larger child.
  static Condition forBlocks(int larger_child, Underflow underflow);
  /// The condition for 32 ordinary floats `a`, with this many significant bits, times an MXFP4
  /// block `b`. It assumes flush to zero, and the same tree in both forms. Zeros are exempt from
  /// it. It is sufficient but not sharp.
  static Condition forActivations(int significant_bits);

  /// If some pair of codes from these ranges breaks the condition, says in words which bound it
  /// breaks. `names` are what to call the two operands.
  std::optional<std::string> violation(CodeRange codes_a, CodeRange codes_b,
                                       std::array<const char*, 2> names = {"a", "b"}) const;
  bool operator==(const Condition&) const = default;
};

struct Counterexample {
  std::string reason;
  Block a;
  Block b;
  BlockDot results;
};

/// Two blocks with scales from these ranges on which the forms differ. Empty if there are none.
std::optional<Counterexample> findCounterexample(const Tree& tree, CodeRange scale_a,
                                                 CodeRange scale_b, Underflow underflow);

}  // namespace tpusim::mx
