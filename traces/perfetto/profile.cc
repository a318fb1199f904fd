// Writes a run of a whole program as a trace.
#include <algorithm>

#include "traces/perfetto/trace_file.h"
#include "traces/views.h"

namespace tpusim::traces {

std::string toTrace(const Profile& profile) {
  TraceFile file;
  const std::string group = profile.chips > 1 ? "each chip" : "chip 0";
  // Collectives along different axes may overlap, so each takes the first row that is free.
  std::vector<double> free_from;
  int64_t held = -1;
  for (const ProfileSpan& span : profile.spans) {
    const ProfiledOperation& operation = profile.operations[span.operation];
    TraceFile::Row row{0, group, 0, "Operations"};
    if (operation.kind == "collective") {
      const size_t number =
          std::ranges::find_if(free_from, [&](double time) { return time <= span.start_us; }) -
          free_from.begin();
      free_from.resize(std::max(free_from.size(), number + 1));
      free_from[number] = span.end_us;
      row = {0, group, 1,
             number == 0 ? "Collectives" : fmt::format("Collectives ({})", number + 1)};
    } else if (operation.on_sparse_cores) {
      row = {0, group, 1, "SparseCores"};
    } else if (std::exchange(held, span.hbm_bytes) != span.hbm_bytes) {
      file.addCounter({0, group, 2, "HBM"}, span.start_us, "bytes", held);
    }
    file.addSlice(row, operation.name, operation.kind, span.start_us, span.end_us,
                  {{"line", operation.location}, {"scope", operation.scope}});
  }
  return file.finish();
}

}  // namespace tpusim::traces
