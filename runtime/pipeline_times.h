// Finds when each step of an MPMD program runs, by simulating all its transfers in one run.
//
// A mesh runs its fragments in order. A fragment is one executable to a real runtime, so it starts
// once all its inputs have arrived, and its results are sent once it has ended. Transfers use no
// core, so they overlap with whatever runs next, and contend only with one another.
#pragma once

#include "compiler/plan/plan.h"
#include "runtime/placement.h"
#include "sim/run.h"

namespace tpusim::runtime {

/// Returns the time of each step of the main block. `in_turn` has the times that the steps would
/// have if the fragments ran strictly one after another.
std::vector<sim::Span> timesInPipeline(const plan::Plan& plan, const Placement& placement,
                                       std::span<const sim::Span> in_turn,
                                       const sim::LaunchOptions& options);

/// How many bytes one piece of a transfer carries.
int64_t bytesOf(const plan::Move& move, isa::Format format);

}  // namespace tpusim::runtime
