// Builds the profile of a whole program from its timed calls.
#pragma once

#include "runtime/session.h"
#include "runtime/step_clock.h"

namespace tpusim::runtime {

traces::Profile profileOf(const Executable& executable, const StepClock& clock,
                          std::span<const Launch> launches);

/// Computes the overheads of the run's profile, unless that has been done. Each kernel that has
/// overhead instructions is timed again without them.
void priceOverheads(Result& result, const compiler::Progress& progress = nullptr);

}  // namespace tpusim::runtime
