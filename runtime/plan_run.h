// Walks a plan, step after step, with its loops and its branches.
//
// In a whole program, a launch is simulated once for each set of values that steer it. A counted
// loop whose trips need no values is walked once, whatever its length.
#pragma once

#include "runtime/session.h"

namespace tpusim::runtime {

Result runPlan(Session& session, const Executable& executable, const std::vector<Array>& inputs,
               Mode mode);

}  // namespace tpusim::runtime
