// A run as something to look at: a page of our own, or a trace for Perfetto. docs/viewer.md is the
// manual of both.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "traces/pipeline.h"
#include "traces/profile.h"
#include "traces/report.h"
#include "traces/timeline/timeline.h"

namespace tpusim::traces {

struct Recording {
  Report report;
  Timeline timeline;
};

struct RecordedRun {
  std::string label;
  std::vector<Recording> distinct;
  /// Each launch of the run, as an index into `distinct`.
  std::vector<size_t> launches;
};

struct RecordedProfile {
  std::string label;
  const Profile* profile;
  /// One for each launch that its operations name.
  std::vector<Recording> launches;
};

/// Gives the text of a file that a kernel's locations name, or nothing.
using SourceReader = std::function<std::string(const std::string& file)>;
/// Reads Python files alone: a saved kernel could name any file, and pages get passed around.
std::string readPythonSource(const std::string& file);

/// One file that needs no other, of one run or of two side by side. Each run must have a launch,
/// and every overhead its cycles.
std::string toHtml(std::span<const RecordedRun> runs, const SourceReader& read);
std::string toHtml(std::span<const RecordedProfile> profiles, const SourceReader& read);
std::string toHtml(const PipelineReport& report);

/// Chrome's trace-event JSON.
std::string toTrace(const RecordedRun& run);
std::string toTrace(const PipelineReport& report);
std::string toTrace(const Profile& profile);

/// Writes an `.xplane.pb` where XProf looks for one under its log folder, and returns its path.
std::string saveForXprof(const Profile& profile, const std::string& folder);

}  // namespace tpusim::traces
