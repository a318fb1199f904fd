#include "tools/pipeline/summary.h"

#include "tools/pipeline/hbm.h"
#include "tools/pipeline/tasks.h"

namespace tpusim::pipeline {
namespace {

void addMeshes(const tile::Plan& plan, const Placement& placement,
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

void addSteps(const tile::Plan& plan, const std::vector<sim::Span>& steps,
              traces::PipelineReport& report) {
  for (const tile::Fragment& fragment : plan.fragments)
    report.fragments.push_back({plan.meshes[fragment.mesh].name, fragment.name, fragment.microbatch,
                                fragment.is_backward});
  for (size_t number = 0; number < steps.size(); ++number) {
    const tile::Plan::Step& step = plan.steps[number];
    const double start = plan.chip.microseconds(steps[number].start);
    const double end = plan.chip.microseconds(steps[number].end);
    report.time_us = std::max(report.time_us, end);
    if (step.fragment != tile::kNoFragment) {
      report.fragments[step.fragment].kernels.push_back(
          {step.name, step.site.location(), start, end});
      continue;
    }
    const tile::Plan::Array& sent = plan.arrays[step.operands[0]];
    const traces::MeshReport& source = report.meshes[sent.mesh];
    const traces::MeshReport& target = report.meshes[step.mesh];
    int64_t bytes = 0;
    for (const tile::Move& move : step.moves) bytes += bytesOf(move, sent.type.format);
    report.transfers.push_back({source.name, target.name,
                                source.slice == target.slice ? "ici" : "dcn", bytes, start, end});
  }
}

void addBubbles(const tile::Plan& plan, traces::PipelineReport& report) {
  std::vector<double> now(plan.meshes.size());
  for (size_t number = 0; number < plan.fragments.size(); ++number) {
    traces::FragmentSpan& fragment = report.fragments[number];
    const int mesh = plan.fragments[number].mesh;
    // One that only renames arrays takes no time.
    fragment.start_us = fragment.kernels.empty()
                            ? now[mesh]
                            : std::max(now[mesh], fragment.kernels.front().start_us);
    fragment.end_us = now[mesh] =
        fragment.kernels.empty() ? now[mesh] : fragment.kernels.back().end_us;
    report.meshes[mesh].busy_us += fragment.end_us - fragment.start_us;
  }
  int working = 0;
  for (traces::MeshReport& mesh : report.meshes) {
    mesh.bubble = mesh.busy_us > 0 ? std::max(1 - mesh.busy_us / report.time_us, 0.0) : 1;
    if (mesh.busy_us > 0) report.bubble += (mesh.bubble - report.bubble) / ++working;
  }
}

}  // namespace

traces::PipelineReport summarize(const tile::Plan& plan, const Placement& placement,
                                 const std::vector<sim::Span>& steps) {
  traces::PipelineReport report{.device = plan.chip.name, .warnings = plan.warnings};
  addMeshes(plan, placement, steps, report);
  addSteps(plan, steps, report);
  addBubbles(plan, report);
  return report;
}

}  // namespace tpusim::pipeline
