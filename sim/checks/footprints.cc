#include "sim/checks/footprints.h"

#include <algorithm>
#include <map>

namespace tpusim::sim {
namespace {

void append(std::vector<Stretch>& stretches, const Stretch& next) {
  if (stretches.empty() || next.first < stretches.back().first ||
      next.first > stretches.back().second)
    return stretches.push_back(next);
  stretches.back().second = std::max(stretches.back().second, next.second);
}

}  // namespace

void normalize(std::vector<Stretch>& stretches) {
  std::ranges::sort(stretches);
  std::vector<Stretch> joined;
  for (const Stretch& stretch : stretches) append(joined, stretch);
  stretches = std::move(joined);
}

std::unordered_map<const isa::Instruction*, std::vector<Stretch>> footprintsOf(
    const isa::Block& block, const std::function<bool(uint32_t buffer)>& is_watched) {
  std::unordered_map<const isa::Instruction*, std::vector<Stretch>> footprints;
  // By base, then by buffer, direction and site: the first such access since the base was written.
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
      std::vector<Stretch>& stretches = footprints[leader];
      isa::forEachLine(instruction, [&](int64_t offset, int /*sublane*/) {
        append(stretches, {offset, offset + 1});
      });
    }
    if (instruction.result.kind == isa::Kind::kScalar && !leaders.empty())
      leaders.erase(instruction.result.key());
  }
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): each is on its own.
  for (auto& [leader, stretches] : footprints) normalize(stretches);
  return footprints;
}

}  // namespace tpusim::sim
