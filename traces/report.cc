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
  const auto busiestOf = [&](std::initializer_list<Unit> units) {
    return std::ranges::max(units, {}, [&](Unit unit) { return busy_cycles[unit]; });
  };
  const Unit mover = busiestOf({Unit::kHbm, Unit::kIci});
  const Unit worker =
      busiestOf({Unit::kMxu, Unit::kVpu, Unit::kXlu, Unit::kEup, Unit::kVmem, Unit::kScalar});
  // Faster copies can save only the time that the core waits for them. A faster core, or shorter
  // latencies, cannot bring the launch below the time that the copies need.
  const int64_t by_mover = std::min(busy_cycles[mover], wait_cycles);
  const int64_t by_worker = busy_cycles[worker];
  const int64_t by_latency = cycles - by_mover - by_worker;
  const int64_t room = cycles - busy_cycles[mover];
  if (by_mover > 0 && by_mover >= std::min(std::max(by_worker, by_latency), room)) return mover;
  return by_worker > 0 && by_worker >= by_latency ? std::optional(worker) : std::nullopt;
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
    addInstructions(whole.movements, part.movements);
    for (const auto& [mnemonic, count] : part.instructions) {
      auto same =
          std::ranges::find(whole.instructions, mnemonic, &std::pair<std::string, int64_t>::first);
      if (same == whole.instructions.end()) same = whole.instructions.insert(same, {mnemonic, 0});
      same->second += count;
    }
    for (const LineCycles& line : part.lines) {
      const auto same = std::ranges::find(whole.lines, line.location, &LineCycles::location);
      if (same != whole.lines.end()) same->instructions += line.instructions;
    }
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
  for (const BufferUse& buffer : buffers)
    total += buffer.at_peak ? buffer.bytes * buffer.copies : 0;
  return total;
}

}  // namespace tpusim::traces
