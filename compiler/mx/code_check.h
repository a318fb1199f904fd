// Builds the run-time tests of the scale codes that `MxOperand` describes.
#pragma once

#include "compiler/mx/candidate.h"

namespace tpusim::compiler {

/// An `i1`: whether the codes of the operands lie in `range`.
Value buildRangeTest(ImplicitLocOpBuilder& b, ArrayRef<const MxOperand*> operands,
                     mx::CodeRange range);

/// Builds an `i1` that is true only if every candidate meets its condition. Moving a value from the
/// vector unit to the scalar unit is slow, so candidates with the same condition share one minimum
/// and one maximum for each operand. The test can therefore fail even though each candidate alone
/// would pass.
Value buildGuard(ImplicitLocOpBuilder& b, ArrayRef<const MxCandidate*> candidates);

}  // namespace tpusim::compiler
