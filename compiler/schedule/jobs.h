#pragma once

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// Gives each `mxu.job` its MXU and its accumulators, and removes that marker.
///
/// All of a block's jobs are placed together, whichever dots they come from. Each goes to the MXU
/// that is free first, so a product costs the same whole or in slices. A job is split by rows if
/// its sums do not fit the accumulators, or if MXUs would otherwise stand idle until the block ends
/// or until its results have come back. Three jobs on two MXUs, the last split:
///
///     mxu0:  a a a a c c
///     mxu1:  b b b b c c
///
/// Each MXU takes its jobs in the order of the source. docs/design/compiler.md has the evidence for
/// that.
void placeJobs(isa::Program& program, const isa::Generation& chip);

}  // namespace tpusim::compiler
