// How much each chip holds in HBM, of the arrays of an MPMD program's main block. An array is there
// from the start of the step that makes it to the end of the last that reads it; inputs and
// constants are there throughout, and outputs stay.
#pragma once

#include "compiler/plan/plan.h"
#include "sim/run.h"

namespace tpusim::runtime {

struct HbmLevel {
  int64_t cycle;
  int64_t bytes;
};

/// By mesh, each change in what one of its chips holds, given when each step ran. Throws if that is
/// ever more than a chip has.
std::vector<std::vector<HbmLevel>> hbmLevels(const plan::Plan& plan,
                                             const std::vector<sim::Span>& steps);

/// Throws if the program cannot fit however its transfers are timed. It spares a hopeless run.
void checkHbm(const plan::Plan& plan);

}  // namespace tpusim::runtime
