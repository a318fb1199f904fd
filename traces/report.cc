#include "traces/report.h"

#include <algorithm>

namespace tpusim::traces {

std::string_view nameOf(Unit unit) {
  constexpr EnumArray<Unit, std::string_view> kNames = {
      {"mxu", "vpu", "xlu", "eup", "vmem", "scalar", "hbm", "ici"}};
  return kNames[unit];
}

double Report::utilization(Unit unit) const {
  return cycles == 0 ? 0 : static_cast<double>(busy_cycles[unit]) / static_cast<double>(cycles);
}

std::optional<Unit> Report::bound() const {
  const Unit busiest =
      std::ranges::max(all<Unit>(), {}, [&](Unit unit) { return busy_cycles[unit]; });
  return utilization(busiest) >= 0.5 ? std::optional(busiest) : std::nullopt;
}

int64_t MemoryUse::peakBytes() const {
  int64_t total = 0;
  for (const BufferUse& buffer : buffers) total += buffer.bytes * buffer.copies;
  return total;
}

}  // namespace tpusim::traces
