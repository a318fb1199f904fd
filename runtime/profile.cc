#include "runtime/profile.h"

#include <algorithm>

#include "runtime/parallel.h"

namespace tpusim::runtime {
namespace {

constexpr size_t kMostSpans = 100'000;

void addCall(traces::ProfiledOperation& operation, const StepClock::Call& call,
             const traces::Report& report, const plan::Plan& plan) {
  const auto& work = std::get<plan::Launch>(call.step->work);
  const int64_t devices = plan.meshes.front().devices();
  // The simulated chips may stand for all the chips of the mesh.
  const int64_t copies = call.count * devices / std::ssize(report.chips);
  operation.calls += call.count;
  operation.time_us += plan.chip.microseconds(call.count * call.own_cycles);
  operation.duration_us += plan.chip.microseconds(call.count * report.cycles);
  operation.flops += call.count * devices * work.flops;
  operation.hbm_bytes += copies * (report.hbm_read_bytes + report.hbm_written_bytes);
  operation.ici_bytes += copies * report.ici.sent_bytes;
  if (operation.launches.empty() || operation.launches.back().first != call.launch)
    operation.launches.emplace_back(call.launch, 0);
  operation.launches.back().second += call.count;
}

std::string_view boundOf(const plan::Launch& work, const traces::Report& report) {
  if (work.crossesToHost()) return "host";
  if (work.kind == plan::WorkKind::kCollective) return nameOf(traces::Unit::kIci);
  const std::optional<traces::Unit> bound = report.bound();
  return bound ? nameOf(*bound) : "latency";
}

}  // namespace

traces::Profile profileOf(const Executable& executable, const StepClock& clock,
                          std::span<const Launch> launches) {
  const plan::Plan& plan = executable.plan();
  const int chips = plan.meshes.front().devices();
  traces::Profile profile{
      .device = plan.chip.name,
      .topology = executable.placement().topology.str(),
      .chips = chips,
      .cycles = clock.now(),
      .time_us = plan.chip.microseconds(clock.now()),
      .peak_flops_per_us = plan.chip.peakOps(isa::Format::kBf16) * plan.chip.cores() * chips / 1e6,
      .peak_hbm_bytes_per_us =
          std::max({plan.chip.dma.read_rate, plan.chip.dma.write_rate, plan.chip.dma.mixed_rate}) /
          plan.chip.microseconds(1),
      .peak_hbm_bytes = executable.hbm().peak_bytes,
      .hbm_capacity_bytes = plan.chip.memory.hbm_bytes * plan.chip.cores(),
      .arrays_at_peak = executable.hbm().arrays_at_peak};
  std::unordered_map<const plan::Step*, size_t> numbers;
  for (const StepClock::Call& call : clock.calls()) {
    const traces::Report& report = launches[call.launch].report();
    const plan::Step& step = *call.step;
    const auto [entry, is_new] = numbers.try_emplace(&step, profile.operations.size());
    if (is_new) {
      const auto& work = std::get<plan::Launch>(step.work);
      profile.operations.push_back(
          {.name = step.name,
           .kind = std::string(plan::nameOf(work.kind)),
           .location = step.site.line > 0 ? step.site.location() : "",
           .scope = namedScopesIn(step.scope.substr(0, step.scope.rfind('/') + 1)),
           .bound_by = std::string(boundOf(work, report)),
           .on_sparse_cores = !report.uses_tensor_core});
    }
    profile.peak_vmem_bytes = std::max(profile.peak_vmem_bytes, report.vmem.peakBytes());
    addCall(profile.operations[entry->second], call, report, plan);
  }
  for (const traces::ProfiledOperation& operation : profile.operations)
    profile.flops += operation.flops;
  profile.spans_end_us = profile.time_us;
  clock.forEachCall([&](const StepClock::Call& call, int64_t delay) {
    const double start = plan.chip.microseconds(call.start + delay);
    if (profile.spans.size() == kMostSpans) {
      profile.spans_end_us = start;
      return false;
    }
    const int64_t held = call.step->results.empty()
                             ? 0
                             : executable.hbm().bytes_during.at(call.step->results.front());
    profile.spans.push_back({numbers.at(call.step), start, plan.chip.microseconds(call.end + delay),
                             plan.chip.microseconds(call.own_cycles), held});
    return true;
  });
  return profile;
}

void priceOverheads(Result& result, const compiler::Progress& progress) {
  traces::Profile& profile = *result.profile;
  if (profile.overhead_us) return;
  std::vector<traces::Report> reports(result.launches.size());
  inParallel(
      reports.size(),
      [&](size_t number, const std::function<void()>& /*poll*/) {
        reports[number] = result.launches[number].fullReport();
      },
      [&](size_t done) {
        if (progress) progress("pricing overheads", done, reports.size());
      });
  EnumArray<isa::Cause, double>& totals = profile.overhead_us.emplace();
  for (const traces::ProfiledOperation& operation : profile.operations) {
    for (const auto& [launch, calls] : operation.launches) {
      for (const isa::Cause cause : traces::kOverheads)
        totals[cause] += result.launches[launch].kernel().chip().microseconds(
            calls * reports[launch].overhead[cause].cycles.value_or(0));
    }
  }
  result.priced_reports = std::move(reports);
}

}  // namespace tpusim::runtime
