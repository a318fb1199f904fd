// Writes a run over several meshes as a trace.
#include <algorithm>

#include "traces/perfetto/trace_file.h"
#include "traces/views.h"

namespace tpusim::traces {

std::string toTrace(const PipelineReport& report) {
  TraceFile file;
  int group = 0;
  for (const MeshReport& mesh : report.meshes) {
    for (const FragmentSpan& fragment : report.fragments) {
      if (fragment.mesh != mesh.name) continue;
      file.addSlice({group, mesh.name, 0, "Fragments"}, fragment.name,
                    fragment.backward ? "backward" : "forward", fragment.start_us, fragment.end_us,
                    {{"microbatch", fragment.microbatch}});
      for (const KernelSpan& kernel : fragment.kernels) {
        file.addSlice({group, mesh.name, 1, "Kernels"}, kernel.name, "kernel", kernel.start_us,
                      kernel.end_us, {{"line", kernel.location}});
      }
    }
    for (const HbmSample& sample : mesh.hbm)
      file.addCounter({group, mesh.name, 2, "HBM of a chip"}, sample.time_us, "bytes",
                      sample.bytes);
    ++group;
  }

  // Transfers on one route may overlap, so each takes the first of the route's rows that is free.
  std::vector<TransferSpan> transfers = report.transfers;
  std::ranges::sort(transfers, {}, &TransferSpan::start_us);
  std::map<std::string, std::vector<double>> free_from;
  for (const TransferSpan& transfer : transfers) {
    const std::string route = fmt::format("{} → {}", transfer.source, transfer.target);
    std::vector<double>& rows = free_from[route];
    const size_t row =
        std::ranges::find_if(rows, [&](double time) { return time <= transfer.start_us; }) -
        rows.begin();
    rows.resize(std::max(rows.size(), row + 1));
    rows[row] = transfer.end_us;
    file.addSlice(
        {group, "transfers", 0, row == 0 ? route : fmt::format("{} ({})", route, row + 1)}, route,
        transfer.network, transfer.start_us, transfer.end_us, {{"bytes", transfer.bytes}});
  }
  return file.finish();
}

}  // namespace tpusim::traces
