// Tests, as the kernel runs, of the codes that `MxOperand` describes.
#pragma once

#include "compiler/mx/candidate.h"

namespace tpusim::compiler {

/// An `i1`: whether the codes of the operands lie in `range`.
Value buildRangeTest(ImplicitLocOpBuilder& b, ArrayRef<const MxOperand*> operands,
                     mx::CodeRange range);

/// An `i1` that is true only if each candidate keeps to its condition. A trip from the vector unit
/// to the scalar unit is slow, so candidates with one condition share one lowest and one highest
/// code a side. The test can therefore fail where each alone would pass.
Value buildGuard(ImplicitLocOpBuilder& b, ArrayRef<const MxCandidate*> candidates);

}  // namespace tpusim::compiler
