// A matmul in the direct form, and its factored twin.
#pragma once

#include <array>

#include "compiler/mx/condition.h"
#include "compiler/mx/excerpt.h"
#include "compiler/mx/value_sets.h"
#include "isa/generation.h"

namespace tpusim::compiler {

/// One operand of the matmul. Its *codes* are the exponent fields of `ranged`, where a scale that
/// is not a positive power of two counts as 255.
///
/// Code 0 is exempt from every range. The chip reads it as zero in both forms, and blocks of zeros
/// usually carry it.
struct MxOperand {
  /// The E2M1 elements, if the operand is those times a scale.
  std::optional<Excerpt> elements;
  /// That scale, or else the operand itself.
  Excerpt ranged;

  /// What is proven: the codes other than 0, whether there is 0, and whether each scale's fraction
  /// is zero wherever its exponent field is not 0 or 255.
  mx::CodeRange codes{1, mx::kNanCode};
  bool may_be_zero = true;
  bool is_power_of_two = false;

  bool isScaled() const { return elements.has_value(); }
};

struct MxCandidate {
  tpu::MatmulOp matmul;
  /// Why no range of scales would let it be rewritten. Nothing else is set then.
  std::string obstacle;
  std::array<MxOperand, 2> operands;
  /// `a` is about the left operand.
  mx::Condition condition;
};

/// Empty unless an operand of `matmul` is E2M1 elements times something.
std::optional<MxCandidate> findCandidate(tpu::MatmulOp matmul, const isa::Generation& chip,
                                         ValueSets& values);

/// Makes the matmul take unscaled elements, and gives its users the scaled result. With `copies`,
/// does so to the copy of the candidate.
void factor(const MxCandidate& candidate, const mlir::IRMapping& copies = {});

}  // namespace tpusim::compiler
