#include "runtime/summary.h"

#include <algorithm>

#include "runtime/hbm_use.h"
#include "runtime/pipeline_times.h"

namespace tpusim::runtime {
namespace {

void addMeshes(const plan::Plan& plan, const Placement& placement,
               const std::vector<sim::Span>& steps, traces::PipelineReport& report) {
  const std::vector<std::vector<HbmLevel>> levels = hbmLevels(plan, steps);
  for (size_t number = 0; number < plan.meshes.size(); ++number) {
    traces::MeshReport& mesh = report.meshes.emplace_back();
    mesh.name = plan.meshes[number].name;
    mesh.slice = placement.topology.sliceOf(placement.chips[number][0]);
    for (const int chip : placement.chips[number])
      mesh.chips.push_back(chip % placement.topology.chipsPerSlice());
    for (const auto [cycle, bytes] : levels[number]) {
      mesh.hbm.push_back({plan.chip.microseconds(cycle), bytes});
      mesh.peak_hbm_bytes = std::max(mesh.peak_hbm_bytes, bytes);
    }
  }
}

void addSteps(const plan::Plan& plan, const std::vector<sim::Span>& steps,
              traces::PipelineReport& report) {
  for (const plan::Fragment& fragment : plan.fragments)
    report.fragments.push_back({plan.meshes[fragment.mesh].name, fragment.name, fragment.microbatch,
                                fragment.is_backward});
  for (size_t number = 0; number < steps.size(); ++number) {
    const plan::Step& step = plan.main.steps[number];
    const double start = plan.chip.microseconds(steps[number].start);
    const double end = plan.chip.microseconds(steps[number].end);
    report.time_us = std::max(report.time_us, end);
    if (!step.isTransfer()) {
      report.fragments[step.fragment].kernels.push_back(
          {step.name, step.site.location(), start, end});
      continue;
    }
    const plan::Array& sent = plan.arrays[step.operands[0]];
    const traces::MeshReport& source = report.meshes[sent.mesh];
    const traces::MeshReport& target = report.meshes[step.mesh];
    int64_t bytes = 0;
    for (const plan::Move& move : std::get<plan::Exchange>(step.work).moves)
      bytes += bytesOf(move, sent.type.format);
    report.transfers.push_back({source.name, target.name,
                                source.slice == target.slice ? "ici" : "dcn", bytes, start, end});
  }
}

void addBubbles(const plan::Plan& plan, traces::PipelineReport& report) {
  std::vector<double> now(plan.meshes.size());
  for (size_t number = 0; number < plan.fragments.size(); ++number) {
    traces::FragmentSpan& fragment = report.fragments[number];
    const int mesh = plan.fragments[number].mesh;
    // A fragment that only renames arrays has no kernels, and takes no time.
    fragment.start_us = fragment.kernels.empty()
                            ? now[mesh]
                            : std::max(now[mesh], fragment.kernels.front().start_us);
    fragment.end_us = now[mesh] =
        fragment.kernels.empty()
            ? now[mesh]
            : std::ranges::max(fragment.kernels, {}, &traces::KernelSpan::end_us).end_us;
    report.meshes[mesh].busy_us += fragment.end_us - fragment.start_us;
  }
  int working = 0;
  for (traces::MeshReport& mesh : report.meshes) {
    mesh.bubble = mesh.busy_us > 0 ? std::max(1 - mesh.busy_us / report.time_us, 0.0) : 1;
    if (mesh.busy_us > 0) report.bubble += (mesh.bubble - report.bubble) / ++working;
  }
}

}  // namespace

traces::PipelineReport summarize(const plan::Plan& plan, const Placement& placement,
                                 const std::vector<sim::Span>& steps) {
  traces::PipelineReport report{.device = plan.chip.name};
  report.schedule = plan.schedule.value_or("");
  addMeshes(plan, placement, steps, report);
  addSteps(plan, steps, report);
  addBubbles(plan, report);
  return report;
}

}  // namespace tpusim::runtime
