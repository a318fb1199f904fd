#include "runtime/advice.h"

#include <algorithm>

namespace tpusim::runtime {
namespace {

using traces::Unit;

/// A saving below this share of the launch is not reported. It is not worth a change, and may be an
/// accident of scheduling.
constexpr double kLeastSaving = 0.02;
constexpr double kNearlyAlwaysBusy = 0.9;
constexpr size_t kMostQuickInstructions = 60'000;

plan::Bottlenecks bottlenecksOf(const traces::Report& report, const isa::Program& program) {
  int64_t array_bytes = 0;
  for (const isa::Buffer* input : program.inputs()) array_bytes += input->payloadBytes();
  const bool refetches = report.hbm_read_bytes > array_bytes * std::ssize(report.chips);
  const bool is_saturated = report.utilization(Unit::kMxu) >= kNearlyAlwaysBusy ||
                            (report.utilization(Unit::kHbm) >= kNearlyAlwaysBusy && !refetches);
  return {.converts_types = report.overhead[isa::Cause::kCompat].instructions +
                                report.overhead[isa::Cause::kCast].instructions >
                            0,
          .moves_data = !report.movements.empty(),
          .waits_for_copies = report.shareOf(report.wait_cycles) >= kLeastSaving,
          .has_slack = !is_saturated};
}

}  // namespace

bool isQuickToAdvise(const Kernel& kernel) {
  size_t instructions = 0;
  for (const isa::Block& block : kernel.program().blocks) instructions += block.instructions.size();
  return !kernel.variants() || instructions <= kMostQuickInstructions;
}

std::vector<traces::Advice> adviceFor(const Launch& launch) {
  const Kernel& kernel = launch.kernel();
  const traces::Report& report = launch.report();
  if (!kernel.variants()) return {};
  std::map<std::string, traces::Advice> by_subject;
  kernel.variants()(bottlenecksOf(report, kernel.program()), [&](plan::Variant variant) {
    const std::optional<int64_t> cycles = launch.cyclesOf(std::move(variant.program));
    const int64_t saving = report.cycles - cycles.value_or(report.cycles);
    if (report.shareOf(saving) >= kLeastSaving && saving > by_subject[variant.subject].saves_cycles)
      by_subject[variant.subject] = {variant.kind, variant.location, variant.message, saving};
  });
  std::vector<traces::Advice> advice;
  for (auto& [subject, item] : by_subject) advice.push_back(std::move(item));
  std::ranges::sort(advice, {}, [](const traces::Advice& item) {
    return std::pair(-item.saves_cycles, item.message);
  });
  return advice;
}

}  // namespace tpusim::runtime
