// Advice on a launch. The compiler makes each change to the kernel (compiler/advice/), and this
// simulates the changed kernel in the launch's place. So a saving is measured, and never estimated.
#pragma once

#include "runtime/launch.h"

namespace tpusim::runtime {

/// Tries the changes, and returns those that save cycles, the largest saving first.
std::vector<traces::Advice> adviceFor(const Launch& launch);
/// Whether the kernel is small enough that a dozen more compilations are acceptable when the user
/// has not asked for advice.
bool isQuickToAdvise(const Kernel& kernel);

}  // namespace tpusim::runtime
