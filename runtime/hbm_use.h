// Computes the use of HBM over time in an MPMD program, from the arrays of its main block. An array
// occupies HBM from the start of the step that makes it to the end of the last step that reads it.
// Inputs and constants are there throughout, and outputs stay to the end.
#pragma once

#include "compiler/plan/plan.h"
#include "sim/run.h"

namespace tpusim::runtime {

struct HbmLevel {
  int64_t cycle;
  int64_t bytes;
};

/// For each mesh, the bytes that one of its chips holds after each change, given when each step
/// ran. Throws if that ever exceeds the chip's HBM.
std::vector<std::vector<HbmLevel>> hbmLevels(const plan::Plan& plan,
                                             const std::vector<sim::Span>& steps);

/// Throws if the program cannot fit in HBM however its transfers are timed. Call it first, to avoid
/// a long run that is bound to fail.
void checkHbm(const plan::Plan& plan);

}  // namespace tpusim::runtime
