// From the calls of a whole program to its profile.
#pragma once

#include "runtime/session.h"
#include "runtime/step_clock.h"

namespace tpusim::runtime {

traces::Profile profileOf(const Executable& executable, const StepClock& clock,
                          std::span<const Launch> launches);

/// Gives the run's profile its overheads, unless it has them. Each kernel that has any is timed
/// again.
void priceOverheads(Result& result, const compiler::Progress& progress = nullptr);

}  // namespace tpusim::runtime
