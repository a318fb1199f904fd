// Recognises a matmul in the direct form, and rewrites it into the factored form.
#pragma once

#include <array>

#include "compiler/mx/condition.h"
#include "compiler/mx/value_sets.h"
#include "compiler/mx/vector_view.h"
#include "isa/generation.h"

namespace tpusim::compiler {

/// One operand of the matmul. Its *codes* are the exponent fields of `ranged`, where a scale that
/// is not a positive power of two counts as 255.
///
/// Code 0 is exempt from every range. The chip reads it as zero in both forms, and blocks of zeros
/// usually carry it.
struct MxOperand {
  /// The E2M1 elements, if the operand is those times a scale.
  std::optional<VectorView> elements;
  /// The values whose codes must lie in a range: the scale if the operand has one, and otherwise
  /// the operand itself.
  VectorView ranged;

  /// What the compiler has proven about `ranged`: the range of its nonzero codes, whether code 0
  /// can occur, and whether each value is a power of two wherever its exponent field is neither 0
  /// nor 255.
  mx::CodeRange codes{1, mx::kNanCode};
  bool may_be_zero = true;
  bool is_power_of_two = false;

  bool isScaled() const { return elements.has_value(); }
};

struct MxCandidate {
  tpu::MatmulOp matmul;
  /// If the matmul cannot be rewritten for any range of scales, the reason. The other fields are
  /// then not set.
  std::string obstacle;
  std::array<MxOperand, 2> operands;
  /// The condition for the rewrite. Its range `a` applies to the left operand.
  mx::Condition condition;
};

/// Empty unless an operand of `matmul` is E2M1 elements times something.
std::optional<MxCandidate> findCandidate(tpu::MatmulOp matmul, const isa::Generation& chip,
                                         ValueSets& values);

/// Makes the matmul take the unscaled elements, and gives its users the scaled result. If `copies`
/// is given, the candidate's copy is rewritten and the candidate is left alone.
void factor(const MxCandidate& candidate, const mlir::IRMapping& copies = {});

}  // namespace tpusim::compiler
