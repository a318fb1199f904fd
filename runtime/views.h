// Makes pages and traces of finished launches. Each launch is run again, without values and with a
// recorder listening, so a launch that nobody looks at costs nothing extra.
#pragma once

#include "runtime/session.h"
#include "traces/views.h"

namespace tpusim::runtime {

struct ViewedRun {
  std::string label;
  std::vector<const Launch*> launches;
};

/// The page of one run, or of two side by side. Throws if a run has no launch.
std::string pageOf(std::span<const ViewedRun> runs, const traces::SourceReader& read);
/// The page of one or two whole programs, each with its label. It computes their overheads first.
std::string pageOf(std::span<const std::pair<std::string, Result*>> profiled,
                   const traces::SourceReader& read, const compiler::Progress& progress = nullptr);
std::string traceOf(const ViewedRun& run);

}  // namespace tpusim::runtime
