// Pages and traces of finished launches. Each launch is run again, timing only, with a recorder
// listening. So a launch that nobody looks at pays nothing.
#pragma once

#include "tools/driver/kernel.h"
#include "traces/views.h"

namespace tpusim::driver {

struct ViewedRun {
  std::string label;
  std::vector<const Launch*> launches;
};

/// Of one run, or of two side by side. Throws if one has no launch.
std::string pageOf(std::span<const ViewedRun> runs, const traces::SourceReader& read);
std::string traceOf(const ViewedRun& run);

}  // namespace tpusim::driver
