#include "traces/timeline/work.h"

#include <algorithm>

#include "traces/report.h"

namespace tpusim::traces {
namespace {

using isa::Pipe;
using isa::Slot;

struct RowInfo {
  std::string_view key;
  std::string_view label;
  std::optional<Slot> slot;
  std::optional<Pipe> pipe;
};

constexpr EnumArray<Row, RowInfo> kRows = {{{
    {"issue", "Issue"},
    {"stall", "Stalls"},
    {"mxu", "MXU multiply", {}, Pipe::kMatMul},
    {"weights", "MXU weights", {}, Pipe::kMatPush},
    {"vpu", "VPU", Slot::kVector},
    {"xlu", "XLU", {}, Pipe::kXlu},
    {"eup", "EUP", {}, Pipe::kEup},
    {"load", "VMEM load", Slot::kLoad},
    {"store", "VMEM store", Slot::kStore},
    {"scalar", "Scalar", Slot::kScalar},
    {"copy", "Copies"},
}}};

WorkVisitor adderTo(Summary& total, int64_t times) {
  return [&total, times](const Work& work) {
    total.loads[{work.row, work.origin}] += work.cycles * times;
  };
}

}  // namespace

std::string_view keyOf(Row row) { return kRows[row].key; }

std::string_view labelOf(Row row) { return kRows[row].label; }

int lanesOf(const isa::Generation& chip, Row row) {
  if (kRows[row].slot) return chip.slots[*kRows[row].slot];
  if (row == Row::kMxu || row == Row::kWeights) return chip.mxu.count;
  return row == Row::kXlu ? chip.xlus : 1;
}

boost::container::small_vector<Use, 2> usesOf(const isa::Generation& chip,
                                              const isa::Instruction& instruction) {
  const isa::Timing timing = isa::timingOf(chip, instruction, std::nullopt);
  boost::container::small_vector<Use, 2> uses;
  for (const Row row : all<Row>()) {
    if (kRows[row].slot == timing.slot) uses.push_back({row, std::nullopt, 1});
    if (kRows[row].pipe == timing.pipe && timing.interval > 0)
      uses.push_back({row, instruction.unit, timing.interval});
  }
  return uses;
}

void forEachWork(const Timeline& timeline, const IssuedBlock& issued, bool behind_copy,
                 const WorkVisitor& visit) {
  int64_t cycle = -1;
  for (size_t number = 0; number < issued.bundles.size(); ++number) {
    const IssuedBundle& issue = issued.bundles[number];
    const Bundle& bundle = timeline.blocks[issued.block].bundles[number];
    cycle += 1 + issue.stall;
    for (size_t place = 0; place < bundle.size(); ++place) {
      Origin origin = timeline.originOf(issued.block, *bundle[place]);
      origin.hidden =
          (behind_copy || issue.beside_mxu) && std::ranges::count(kOverheads, origin.cause) > 0;
      if (place == issue.owner) {
        if (issue.stall > 0)
          visit({Row::kStall, origin, cycle - issue.stall, issue.stall, issue.reason});
        visit({Row::kIssue, origin, cycle, 1});
      }
      for (const Use& use : usesOf(*timeline.chip, *bundle[place]))
        visit({use.row, origin, cycle, use.cycles});
    }
  }
}

void forEachWork(const Timeline& timeline, const Node& node, const WorkVisitor& visit) {
  if (const auto* run = std::get_if<BlockRun>(&node.content))
    forEachWork(timeline, timeline.issued[run->issued], run->behind_copy, visit);
  if (const auto* wait = std::get_if<Wait>(&node.content))
    visit({Row::kStall, wait->origin, 0, node.cycles, wait->what});
  if (const auto* copy = std::get_if<Movement>(&node.content))
    visit({Row::kCopy, copy->origin, 0, node.cycles, copy->what});
}

Summary summaryOf(const Timeline& timeline, const IssuedBlock& issued, bool behind_copy) {
  Summary summary{.steps = timeline.blocks[issued.block].starts_step};
  forEachWork(timeline, issued, behind_copy, adderTo(summary, 1));
  return summary;
}

void add(Summary& total, const Summary& part, int64_t times) {
  for (const auto& [key, cycles] : part.loads) total.loads[key] += cycles * times;
  total.steps += part.steps * times;
}

void Totals::addTo(Summary& total, Item item) {
  const Node& node = timeline_.nodes[item.node];
  if (const auto* summary = std::get_if<Summary>(&node.content))
    return add(total, *summary, item.count);
  const auto* run = std::get_if<BlockRun>(&node.content);
  const auto* items = std::get_if<Sequence>(&node.content);
  if (!run && !items) return forEachWork(timeline_, node, adderTo(total, item.count));
  if (!known_.contains(item.node)) {
    known_.emplace(
        item.node,
        items ? of(*items) : summaryOf(timeline_, timeline_.issued[run->issued], run->behind_copy));
  }
  add(total, known_.at(item.node), item.count);
}

Summary Totals::of(const Sequence& items) {
  Summary total;
  for (const Item& item : items) addTo(total, item);
  return total;
}

}  // namespace tpusim::traces
