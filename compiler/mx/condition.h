// When the direct and the factored form give the same bits. The question is from a paper by
// Shreyas Vinayakumar; the constants are our own derivation, which docs/mxfp4.md gives.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compiler/mx/block_dot.h"
#include "compiler/mx/mxfp4.h"

namespace tpusim::mx {

/// Of exponent codes: E8M0 scales, or the exponent fields of f32 or bf16. Both ends belong to it.
struct CodeRange {
  int low = 0;
  int high = kNanCode;

  /// From "LOW:HIGH" or one code. `name` is for the error.
  static CodeRange parse(std::string_view text, std::string_view name);
  bool contains(CodeRange other) const { return low <= other.low && other.high <= high; }
  bool operator==(const CodeRange&) const = default;
};

/// What the codes of two operands must keep to: each its own range, and their sum a third.
struct Condition {
  CodeRange a;
  CodeRange b;
  CodeRange sum;

  /// For two MXFP4 blocks. It is sharp: the forms agree on all elements if and only if it holds.
  /// Of the tree, only the leaves of the root's larger child matter.
  static Condition forBlocks(int larger_child, Underflow underflow);
  /// For 32 ordinary floats `a`, of this many significant bits, by an MXFP4 block `b`, with flush
  /// to zero and the same tree in both forms. Zeros need not keep to it. It is not sharp.
  static Condition forActivations(int significant_bits);

  /// The bound that some pair of codes from these ranges breaks, in words that call the operands
  /// by `names`.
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
