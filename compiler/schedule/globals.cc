#include "compiler/schedule/globals.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/schedule/data_flow.h"
#include "compiler/schedule/pressure.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;
using isa::Kind;
using isa::Operand;

struct Interval {
  uint32_t first = UINT32_MAX;  ///< Blocks, inclusive.
  uint32_t last = 0;
  double uses = 0;  ///< Blocks in which it occurs, each weighted by its depth in loops.

  bool isGlobal() const { return first < last; }
};

/// Calls `visit` with each operand of the file, then with the result if it is of the file.
template <typename MaybeConst, typename Visit>
void forEachRegister(MaybeConst& instruction, Kind file, Visit&& visit) {
  for (auto& operand : instruction.operands) {
    if (operand.kind == file) visit(operand);
  }
  if (instruction.result.kind == file) visit(instruction.result);
}

/// Loops are the ranges of blocks that a backward branch spans. Inner ones come first.
std::vector<Interval> loopsOf(const isa::Program& program) {
  std::vector<Interval> loops;
  for (uint32_t block = 0; block < program.blocks.size(); ++block) {
    const auto& instructions = program.blocks[block].instructions;
    if (instructions.empty() || instructions.back().info().timing != isa::TimingClass::kBranch)
      continue;
    const uint32_t target = instructions.back().operands[0].value;
    if (target <= block) loops.push_back({target, block});
  }
  return loops;
}

std::vector<Interval> intervalsOf(const isa::Program& program, Kind file) {
  const std::vector<Interval> loops = loopsOf(program);
  std::vector<Interval> intervals(registerCount(program));
  for (uint32_t block = 0; block < program.blocks.size(); ++block) {
    const auto contains = [&](const Interval& loop) {
      return loop.first <= block && block <= loop.last;
    };
    const double weight = std::pow(8.0, std::ranges::count_if(loops, contains));
    for (const Instruction& instruction : program.blocks[block].instructions) {
      forEachRegister(instruction, file, [&](Operand reg) {
        Interval& interval = intervals[reg.value];
        if (interval.uses == 0 || interval.last != block)
          interval = {std::min(interval.first, block), block, interval.uses + weight};
      });
    }
  }
  // A value that enters a loop from before it is needed in every iteration, so it stays alive to
  // the end of the loop.
  for (Interval& interval : intervals) {
    if (!interval.isGlobal()) continue;
    for (const Interval& loop : loops) {
      if (interval.first < loop.first && interval.last >= loop.first)
        interval.last = std::max(interval.last, loop.last);
    }
  }
  return intervals;
}

/// Turns `t = ...; g = move t` into `g = ...`, where nothing in between needs the old `g`.
void coalesceMoves(isa::Block& block, Kind file, const std::vector<Interval>& intervals) {
  boost::unordered_flat_map<uint32_t, size_t> written_at;
  boost::unordered_flat_map<uint32_t, size_t> touched_at;
  boost::unordered_flat_map<uint32_t, Operand> renamed;
  for (size_t position = 0; position < block.instructions.size(); ++position) {
    const Instruction& instruction = block.instructions[position];
    const Operand target = instruction.result;
    if (target.kind == file && instruction.info().alu == isa::Alu::kMove &&
        intervals[target.value].isGlobal()) {
      const Operand source = instruction.operands[0];
      const auto touched = touched_at.find(target.value);
      if (source.kind == file && !intervals[source.value].isGlobal() &&
          written_at.contains(source.value) &&
          (touched == touched_at.end() || touched->second <= written_at[source.value])) {
        renamed.try_emplace(source.value, target);
      }
    }
    forEachRegister(instruction, file, [&](Operand reg) {
      if (intervals[reg.value].isGlobal()) touched_at[reg.value] = position;
    });
    if (target.kind == file) written_at[target.value] = position;
  }
  if (renamed.empty()) return;
  for (Instruction& instruction : block.instructions) {
    forEachRegister(instruction, file, [&](Operand& reg) {
      if (const auto found = renamed.find(reg.value); found != renamed.end()) reg = found->second;
    });
  }
  std::erase_if(block.instructions, [](const Instruction& instruction) {
    return instruction.info().alu == isa::Alu::kMove &&
           instruction.result == instruction.operands[0];
  });
}

/// How many registers a block should keep from the globals: what its own values need at their peak,
/// up to half the file, and always enough for its widest instruction.
int localNeed(const isa::Block& block, Kind file, int registers,
              const std::vector<Interval>& intervals) {
  const Pressure pressure =
      pressureOf(block, file, [&](Operand reg) { return intervals[reg.value].isGlobal(); });
  return std::max(pressure.widest, std::min(pressure.peak + pressure.widest, registers / 2));
}

/// Rewrites the globals that got no register. Each occurrence gets a register local to its block,
/// with a load or a store.
void rewriteSpilledGlobals(isa::Block& block, Kind file,
                           const boost::unordered_flat_map<uint32_t, uint32_t>& slots,
                           SpillArea& area) {
  boost::unordered_flat_map<uint32_t, Operand> local;
  std::vector<Instruction> rewritten;
  for (Instruction& instruction : block.instructions) {
    for (Operand& operand : instruction.operands) {
      if (operand.kind != file || !slots.contains(operand.value)) continue;
      Operand& copy = local[operand.value];
      if (!copy)
        rewritten.push_back(
            area.restore(copy = area.newRegister(file), slots.at(operand.value), instruction));
      operand = copy;
    }
    const Operand global = instruction.result;
    if (global.kind != file || !slots.contains(global.value)) {
      rewritten.push_back(std::move(instruction));
      continue;
    }
    instruction.result = local[global.value] = area.newRegister(file);
    rewritten.push_back(instruction);
    rewritten.push_back(area.save(instruction.result, slots.at(global.value), instruction));
  }
  block.instructions = std::move(rewritten);
}

}  // namespace

void allocateGlobals(isa::Program& program, const isa::Generation& chip, Kind file, SpillArea& area,
                     Reservations& reservations) {
  const std::vector<Interval> intervals = intervalsOf(program, file);
  const int registers = chip.registers[file];
  std::vector<int> room;
  for (isa::Block& block : program.blocks) {
    coalesceMoves(block, file, intervals);
    room.push_back(registers - localNeed(block, file, registers, intervals));
  }

  std::multimap<double, uint32_t, std::greater<>> by_worth;
  for (uint32_t reg = 0; reg < intervals.size(); ++reg) {
    const Interval& interval = intervals[reg];
    if (interval.isGlobal())
      by_worth.emplace(interval.uses / (1 + interval.last - interval.first), reg);
  }
  boost::unordered_flat_map<uint32_t, uint32_t> slots;
  for (const auto [worth, reg] : by_worth) {
    const Interval& interval = intervals[reg];
    std::vector<bool> is_taken(registers);
    bool fits = true;
    for (uint32_t block = interval.first; fits && block <= interval.last; ++block) {
      fits = std::ssize(reservations.taken[block][file]) < room[block];
      for (const uint32_t taken : reservations.taken[block][file]) is_taken[taken] = true;
    }
    const auto free = std::find(is_taken.rbegin(), is_taken.rend(), false);
    if (!fits || free == is_taken.rend()) {
      slots[reg] = area.globalSlot(file);
      continue;
    }
    const uint32_t chosen = reservations.registers[reg] = is_taken.rend() - free - 1;
    for (uint32_t block = interval.first; block <= interval.last; ++block)
      reservations.taken[block][file].push_back(chosen);
  }
  if (slots.empty()) return;
  for (isa::Block& block : program.blocks) rewriteSpilledGlobals(block, file, slots, area);
}

}  // namespace tpusim::compiler
