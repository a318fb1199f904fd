#include "traces/report.h"

#include <algorithm>
#include <map>

namespace tpusim::traces {

namespace {

void addInstructions(std::vector<Rewrite>& total, const std::vector<Rewrite>& more) {
  for (const Rewrite& rewrite : more) {
    auto same = std::ranges::find_if(total, [&](const Rewrite& other) {
      return other.what == rewrite.what && other.location == rewrite.location;
    });
    if (same == total.end()) same = total.insert(same, {rewrite.what, rewrite.location, 0, 0});
    same->instructions += rewrite.instructions;
  }
}

}  // namespace

std::string_view nameOf(Unit unit) {
  constexpr EnumArray<Unit, std::string_view> kNames = {
      {"mxu", "vpu", "xlu", "eup", "vmem", "scalar", "hbm", "ici"}};
  return kNames[unit];
}

double Report::shareOf(int64_t part) const {
  return cycles == 0 ? 0 : std::min(static_cast<double>(part) / static_cast<double>(cycles), 1.0);
}

std::optional<Unit> Report::bound() const {
  const Unit busiest =
      std::ranges::max(all<Unit>(), {}, [&](Unit unit) { return busy_cycles[unit]; });
  return utilization(busiest) >= 0.5 ? std::optional(busiest) : std::nullopt;
}

LayoutSearch savingOver(const Report& baseline, const Report& report) {
  std::map<std::string, int64_t> saved;
  for (const LineCycles& line : baseline.lines) saved[line.location] += line.cycles;
  for (const LineCycles& line : report.lines) saved[line.location] -= line.cycles;
  LayoutSearch search{baseline.cycles - report.cycles};
  for (const auto& [location, cycles] : saved) {
    if (cycles != 0) search.lines.push_back({location, cycles});
  }
  std::ranges::sort(search.lines, {},
                    [](const LineCycles& line) { return std::pair(-line.cycles, line.location); });
  return search;
}

Report joined(std::span<const Report> parts) {
  const Report& slowest = *std::ranges::max_element(parts, {}, &Report::cycles);
  Report whole = slowest;
  for (const Report& part : parts) {
    if (&part == &slowest) continue;
    whole.hbm_read_bytes += part.hbm_read_bytes;
    whole.hbm_written_bytes += part.hbm_written_bytes;
    whole.chips.insert(whole.chips.end(), part.chips.begin(), part.chips.end());
    for (const isa::Cause cause : all<isa::Cause>())
      whole.overhead[cause].instructions += part.overhead[cause].instructions;
    addInstructions(whole.rewrites, part.rewrites);
    addInstructions(whole.relayouts, part.relayouts);
    for (const Warning& warning : part.warnings) {
      if (std::ranges::count(whole.warnings, warning.code, &Warning::code) == 0)
        whole.warnings.push_back(warning);
    }
  }
  std::ranges::sort(whole.chips, {}, &ChipUse::chip);
  return whole;
}

int64_t MemoryUse::peakBytes() const {
  int64_t total = 0;
  for (const BufferUse& buffer : buffers) total += buffer.bytes * buffer.copies;
  return total;
}

}  // namespace tpusim::traces
