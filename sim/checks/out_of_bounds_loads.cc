#include "sim/checks/out_of_bounds_loads.h"

#include <fmt/format.h>

namespace tpusim::sim {

void OutOfBoundsLoads::note(uint32_t site, uint32_t buffer, const Box& wanted) {
  Access& access = by_site_[site] = Access{buffer};
  if (wanted.buffer().space != isa::Space::kVmem) return;
  const Box inside = wanted.clipped();
  const int bits = isa::bitsOf(inside.buffer().type.format);
  forEachRun(inside, inside, [&](const Index& first, const Index& /*same*/, int count) {
    const isa::Place place = inside.buffer().placeOf(first);
    uint32_t* words = access.inside[place.line].data() + place.lane;
    for (int i = 0; i < count; ++i) words[i] |= isa::lowBits(bits) << (place.slot * bits);
  });
}

void OutOfBoundsLoads::markOutside(const isa::Instruction& load, int64_t line,
                                   uint32_t* bits) const {
  const auto& inside = find(load)->inside;
  const auto found = inside.find(line);
  for (int lane = 0; lane < isa::TensorCore::kLanes; ++lane)
    bits[lane] |= found == inside.end() ? ~0U : ~found->second[lane];
}

AddressRanges OutOfBoundsLoads::linesInside(const isa::Instruction& load) const {
  AddressRanges lines;
  for (const auto& [line, bits] : find(load)->inside) lines.emplace_back(line, line + 1);
  normalize(lines);
  return lines;
}

bool passes(const isa::Instruction& check, const isa::Program& program, CoreView core) {
  const isa::BoxOperands box = isa::boxOperandsOf(check);
  const Shape& shape = program.buffers[box.buffer].type.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t start = core.readSigned(box.bounds[2 * axis]);
    if (start < 0 || start + core.readSigned(box.bounds[2 * axis + 1]) > shape[axis]) return false;
  }
  return true;
}

std::string describeOutOfBounds(const Box& wanted, bool is_window) {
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
