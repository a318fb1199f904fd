#include "traces/timeline/explain.h"

#include <boost/algorithm/string/case_conv.hpp>

#include <algorithm>
#include <unordered_map>

#include "isa/listing.h"
#include "traces/stalls.h"

namespace tpusim::traces {
namespace {

using isa::Instruction;

Timeline::Block blockOf(const isa::Block& source, const isa::Generation& chip) {
  Timeline::Block block;
  bool is_new = true;
  for (const Instruction& instruction : source.instructions) {
    is_new |= !instruction.joins_bundle;
    block.starts_step |=
        instruction.opcode == isa::Opcode::kGridIndex && instruction.operands[0].value == 0;
    if (isa::timingOf(chip, instruction, std::nullopt).free) continue;
    if (std::exchange(is_new, false)) block.bundles.emplace_back();
    block.bundles.back().push_back(&instruction);
  }
  return block;
}

struct Write {
  int64_t ready = 0;
  const Instruction* writer = nullptr;
};
/// By the key of a register, its last write in this block.
using Writes = std::unordered_map<uint64_t, Write>;

std::string describeStall(const sim::BundleIssue& issue, const Instruction& owner,
                          const Writes& writes) {
  if (issue.stall == sim::Stall::kStoreToLoad) return "a store to the same address";
  const StallReason reason = reasonOf(issue.stall, owner);
  const std::string kind(isa::unitKindOf(owner.opcode));
  const bool names_unit =
      (reason == StallReason::kMxu || reason == StallReason::kXlu) && !kind.empty();
  const std::string what = names_unit ? fmt::format("{} {}", boost::to_upper_copy(kind), owner.unit)
                                      : std::string(phraseOf(reason));
  if (issue.stall == sim::Stall::kQueue)
    return reason == StallReason::kOperand ? "a scalar from a vreg" : "a result of " + what;
  if (reason != StallReason::kOperand) return what;
  for (const isa::Operand operand : owner.operands) {
    const auto write = writes.find(operand.key());
    if (write != writes.end() && write->second.ready == issue.offset)
      return "the result of " + isa::mnemonicOf(*write->second.writer);
  }
  return "an operand from the block before";
}

}  // namespace

Timeline emptyTimeline(const isa::Program& program, const isa::Generation& chip) {
  Timeline timeline{.program = &program, .chip = &chip};
  timeline.lines.emplace_back();  // kPipelineLine
  timeline.line_of_site.resize(program.sites.size(), kPipelineLine);
  std::map<SourceLine, uint32_t> numbers;
  for (const isa::Block& block : program.blocks) {
    timeline.blocks.push_back(blockOf(block, chip));
    for (const Instruction& instruction : block.instructions) {
      if (!block.in_body || timeline.line_of_site[instruction.site] != kPipelineLine) continue;
      const isa::Site& site = program.sites[instruction.site];
      const auto [entry, is_new] =
          numbers.try_emplace({site.file, site.line}, timeline.lines.size());
      if (is_new) timeline.lines.push_back(entry->first);
      timeline.line_of_site[instruction.site] = entry->second;
    }
  }
  return timeline;
}

IssuedBlock explain(const Timeline& timeline, const sim::BlockTiming& timing,
                    const PhraseNumbering& number_phrase) {
  const isa::Generation& chip = *timeline.chip;
  IssuedBlock issued{.block = timing.block};
  Writes writes;
  std::array<int64_t, isa::kMaxUnits> mxu_free_at{};
  int64_t previous = -1;
  for (const sim::BundleIssue& issue : timing.bundles) {
    const Bundle& bundle = timeline.blocks[timing.block].bundles.at(issued.bundles.size());
    const Instruction& owner = timeline.program->blocks[timing.block].instructions[issue.owner];
    const int64_t stall = issue.offset - std::exchange(previous, issue.offset) - 1;
    const uint32_t reason = stall > 0 ? number_phrase(describeStall(issue, owner, writes)) : 0;
    for (const Instruction* instruction : bundle) {
      const isa::Timing cost = isa::timingOf(chip, *instruction, std::nullopt);
      if (instruction->result)
        writes[instruction->result.key()] = {issue.offset + cost.latency, instruction};
      if (cost.pipe == isa::Pipe::kMatMul)
        mxu_free_at[instruction->unit] = issue.offset + cost.interval;
    }
    const auto multiplying =
        std::ranges::count_if(mxu_free_at, [&](int64_t cycle) { return cycle > issue.offset; });
    issued.bundles.push_back(
        {.stall = static_cast<int32_t>(stall),
         .reason = reason,
         .owner = static_cast<uint16_t>(std::ranges::find(bundle, &owner) - bundle.begin()),
         .beside_mxu = 2 * multiplying >= chip.mxu.count});
  }
  return issued;
}

std::string describe(const sim::Transfer& transfer) {
  const bool is_remote = transfer.to.chip != transfer.from.chip;
  return fmt::format("{} to {}{}", transfer.source->name,
                     boost::to_upper_copy(std::string(isa::nameOf(transfer.target->space))),
                     is_remote ? fmt::format(" of chip {}", transfer.to.chip) : "");
}

std::string describeWait(const sim::Transfer& copy) {
  if (copy.from.chip == copy.to.chip) return "the copy of " + describe(copy);
  return fmt::format("the copy of {} from chip {}", copy.source->name, copy.from.chip);
}

std::string describeWait(const isa::Program& program, const Instruction& wait) {
  if (wait.opcode != isa::Opcode::kWait) return isa::mnemonicOf(wait);
  const isa::Operand semaphore = wait.operands[0];
  const bool counts_sends = std::ranges::any_of(program.blocks, [&](const isa::Block& block) {
    if (block.instructions.empty() || block.instructions.back().opcode != isa::Opcode::kDmaRemote)
      return false;
    const isa::DmaOperands dma = isa::dmaOperandsOf(program, block.instructions.back());
    return dma.sent_semaphore == semaphore && dma.semaphore != semaphore;
  });
  const std::string name = "semaphore " + program.buffers[semaphore.value].name;
  return counts_sends ? fmt::format("a copy to be sent ({})", name) : name;
}

}  // namespace tpusim::traces
