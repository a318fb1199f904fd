// Turns a finished run into a file that people can look at: an HTML page of our own, a trace for
// Perfetto, or a profile for XProf. docs/how-to/viewer.md is the manual of all three.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "traces/pipeline.h"
#include "traces/profile.h"
#include "traces/report.h"
#include "traces/timeline/timeline.h"

namespace tpusim::traces {

/// One launch, with its totals and with what happened in each cycle.
struct Recording {
  Report report;
  Timeline timeline;
};

/// The launches of a run. Launches that behave identically are recorded only once.
struct RecordedRun {
  std::string label;
  std::vector<Recording> distinct;
  /// Each launch of the run, as an index into `distinct`.
  std::vector<size_t> launches;
};

struct RecordedProfile {
  std::string label;
  const Profile* profile;
  /// One recording for each launch that the profile's operations refer to.
  std::vector<Recording> launches;
};

/// Returns the text of a source file that a kernel's locations name, or an empty string.
using SourceReader = std::function<std::string(const std::string& file)>;
/// A `SourceReader` that reads only Python files, because a saved kernel could name any file, and
/// pages get shared.
std::string readPythonSource(const std::string& file);

/// A self-contained HTML page of one run, or of two runs side by side. Each run must have at least
/// one launch, and the cycles of every overhead must have been computed.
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
