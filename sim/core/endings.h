// The checks at the end of a launch, and the message of a deadlock.
#pragma once

#include "sim/core/dispatcher.h"

namespace tpusim::sim {

/// Call when all the cores have finished and their messages have landed. Faults if a semaphore is
/// not zero, and warns about undefined outputs.
void checkEnding(LaunchContext& context, const Cores& cores);

/// The error for a launch in which some cores wait and nothing can wake them.
Error deadlockOf(const Cores& cores);

}  // namespace tpusim::sim
