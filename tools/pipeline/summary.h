// From when each step ran to the report of a pipeline.
#pragma once

#include "compiler/tile/plan.h"
#include "sim/run.h"
#include "tools/pipeline/placement.h"
#include "traces/pipeline.h"

namespace tpusim::pipeline {

/// Throws if a chip ran out of HBM.
traces::PipelineReport summarize(const tile::Plan& plan, const Placement& placement,
                                 const std::vector<sim::Span>& steps);

}  // namespace tpusim::pipeline
