#include "sim/checks/footprints.h"

#include <algorithm>
#include <map>

namespace tpusim::sim {

void append(AddressRanges& ranges, const AddressRange& next) {
  if (ranges.empty() || next.first < ranges.back().first || next.first > ranges.back().second)
    return ranges.push_back(next);
  ranges.back().second = std::max(ranges.back().second, next.second);
}

void normalize(AddressRanges& ranges) {
  std::ranges::sort(ranges);
  AddressRanges joined;
  for (const AddressRange& range : ranges) append(joined, range);
  ranges = std::move(joined);
}

std::unordered_map<const isa::Instruction*, AddressRanges> footprintsOf(
    const isa::Block& block, const std::function<bool(uint32_t buffer)>& is_watched) {
  std::unordered_map<const isa::Instruction*, AddressRanges> footprints;
  // The first access of each group since its base register was last written. The keys are the base,
  // and then the buffer, the direction and the site.
  std::map<uint64_t, std::map<std::tuple<uint32_t, bool, uint32_t>, const isa::Instruction*>>
      leaders;
  for (const isa::Instruction& instruction : block.instructions) {
    const isa::Operands& in = instruction.operands;
    const bool stores = isa::isStore(instruction.opcode);
    if ((stores || isa::isLoad(instruction.opcode)) && is_watched(in[isa::kBuffer].value)) {
      const isa::Instruction* leader =
          leaders[in[isa::kBase].key()]
              .try_emplace({in[isa::kBuffer].value, stores, instruction.site}, &instruction)
              .first->second;
      AddressRanges& ranges = footprints[leader];
      isa::forEachLine(instruction, [&](int64_t offset, int /*sublane*/) {
        append(ranges, {offset, offset + 1});
      });
    }
    if (instruction.result.kind == isa::Kind::kScalar && !leaders.empty())
      leaders.erase(instruction.result.key());
  }
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): each is on its own.
  for (auto& [leader, ranges] : footprints) normalize(ranges);
  return footprints;
}

}  // namespace tpusim::sim
