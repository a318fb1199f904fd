// Builds the report of an MPMD pipeline from the times at which its steps ran.
#pragma once

#include "compiler/plan/plan.h"
#include "runtime/placement.h"
#include "sim/run.h"
#include "traces/pipeline.h"

namespace tpusim::runtime {

/// Throws if a chip ran out of HBM.
traces::PipelineReport summarize(const plan::Plan& plan, const Placement& placement,
                                 const std::vector<sim::Span>& steps);

}  // namespace tpusim::runtime
