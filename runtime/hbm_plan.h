// What a whole program holds in the HBM of each chip, step by step.
//
// An array is there from the step that makes it to the last that reads it. An input stays
// throughout unless it is donated. A result takes the memory of an operand that it updates in
// place, or that it lies over element by element, if nothing needs that operand later.
#pragma once

#include <unordered_map>

#include "compiler/plan/plan.h"
#include "traces/profile.h"

namespace tpusim::runtime {

struct HbmPlan {
  int64_t peak_bytes = 0;
  /// The largest first.
  std::vector<traces::LiveArray> arrays_at_peak;
  /// By the first result of each launch: all that is held while it runs.
  std::unordered_map<plan::ArrayId, int64_t> bytes_during;
};

/// Throws XLA's E1000 if the peak is more than a chip has.
HbmPlan planHbm(const plan::Plan& plan);

}  // namespace tpusim::runtime
