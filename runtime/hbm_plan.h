// What a whole program holds in the HBM of each chip, step by step.
//
// An array occupies HBM from the step that makes it to the last step that reads it. An input stays
// throughout, unless it is donated. A result reuses the memory of an operand that nothing needs
// later, if it updates that operand in place or is computed from it element by element.
#pragma once

#include <unordered_map>

#include "compiler/plan/plan.h"
#include "traces/profile.h"

namespace tpusim::runtime {

struct HbmPlan {
  int64_t peak_bytes = 0;
  /// The largest first.
  std::vector<traces::LiveArray> arrays_at_peak;
  /// The bytes in HBM while each launch runs, keyed by the launch's first result.
  std::unordered_map<plan::ArrayId, int64_t> bytes_during;
};

/// Throws XLA's E1000 if the peak is more than a chip has.
HbmPlan planHbm(const plan::Plan& plan);

}  // namespace tpusim::runtime
