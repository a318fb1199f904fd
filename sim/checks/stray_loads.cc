#include "sim/checks/stray_loads.h"

#include <fmt/format.h>

namespace tpusim::sim {

void StrayLoads::note(uint32_t site, uint32_t buffer, const Box& wanted) {
  Stray& stray = by_site_[site] = Stray{buffer};
  if (wanted.buffer().space != isa::Space::kVmem) return;
  const Box inside = wanted.clipped();
  const int bits = isa::bitsOf(inside.buffer().type.format);
  forEachStretch(inside, inside, [&](const Index& first, const Index& /*same*/, int count) {
    const isa::Place place = inside.buffer().placeOf(first);
    uint32_t* words = stray.inside[place.line].data() + place.lane;
    for (int i = 0; i < count; ++i) words[i] |= isa::lowBits(bits) << (place.slot * bits);
  });
}

void StrayLoads::markOutside(const isa::Instruction& load, int64_t line, uint32_t* bits) const {
  const auto& inside = find(load)->inside;
  const auto found = inside.find(line);
  for (int lane = 0; lane < isa::TensorCore::kLanes; ++lane)
    bits[lane] |= found == inside.end() ? ~0U : ~found->second[lane];
}

std::vector<Stretch> StrayLoads::linesInside(const isa::Instruction& load) const {
  std::vector<Stretch> lines;
  for (const auto& [line, bits] : find(load)->inside) lines.emplace_back(line, line + 1);
  normalize(lines);
  return lines;
}

std::string describeStray(const Box& wanted, bool is_window) {
  const isa::Buffer& buffer = wanted.buffer();
  for (size_t axis = 0; axis < wanted.start.size(); ++axis) {
    const int64_t last = buffer.type.shape[axis] - wanted.size[axis];
    if (wanted.start[axis] >= 0 && wanted.start[axis] <= last) continue;
    return fmt::format("the index into axis {} of {} is {}, and must be from 0 to {}",
                       static_cast<int>(axis) - (is_window ? 1 : 0), buffer.name,
                       wanted.start[axis], last);
  }
  return wanted.str();
}

}  // namespace tpusim::sim
