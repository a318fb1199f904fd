// Walks a plan, step after step, with its loops and its branches.
//
// In a whole program, a kernel is simulated once for each distinct set of control inputs. A counted
// loop whose iterations need no values is walked only once, however many iterations it has.
#pragma once

#include "runtime/session.h"

namespace tpusim::runtime {

Result runPlan(Session& session, const Executable& executable, const std::vector<Array>& inputs,
               Mode mode);

}  // namespace tpusim::runtime
