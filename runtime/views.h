// Pages and traces of finished launches. Each launch is run again, timing only, with a recorder
// listening. So a launch that nobody looks at pays nothing.
#pragma once

#include "runtime/session.h"
#include "traces/views.h"

namespace tpusim::runtime {

struct ViewedRun {
  std::string label;
  std::vector<const Launch*> launches;
};

/// Of one run, or of two side by side. Throws if one has no launch.
std::string pageOf(std::span<const ViewedRun> runs, const traces::SourceReader& read);
/// The same of whole programs, each with its label. It prices their overheads.
std::string pageOf(std::span<const std::pair<std::string, Result*>> profiled,
                   const traces::SourceReader& read, const compiler::Progress& progress = nullptr);
std::string traceOf(const ViewedRun& run);

}  // namespace tpusim::runtime
