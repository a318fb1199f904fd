// The verdicts on how a launch ends.
#pragma once

#include "sim/core/courier.h"

namespace tpusim::sim {

/// For a launch whose cores have all finished, and whose messages have landed. Faults on a
/// semaphore that is left raised, and warns of results that are undefined.
void checkEnding(LaunchContext& context, const Cores& cores);

/// For a launch in which nothing more can happen, though some cores wait.
Error deadlockOf(const Cores& cores);

}  // namespace tpusim::sim
