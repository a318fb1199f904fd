// Advice on a launch. The compiler makes each change to the kernel (compiler/advice/), and this
// simulates the changed kernel in the launch's place. So a saving is measured, and never estimated.
#pragma once

#include "runtime/launch.h"

namespace tpusim::runtime {

/// The largest saving first.
std::vector<traces::Advice> adviceFor(const Launch& launch);
/// Whether the kernel is small enough to be compiled a dozen more times without being asked.
bool isQuickToAdvise(const Kernel& kernel);

}  // namespace tpusim::runtime
