#include "sim/core/scoreboard.h"

#include <algorithm>
#include <deque>
#include <span>

#include "isa/timing.h"

namespace tpusim::sim {
namespace {

using isa::Instruction;
using isa::Opcode;

/// The earliest cycle that the constraints seen so far allow, and the one that decides it.
struct Earliest {
  int64_t cycle;
  Stall stall = Stall::kNone;

  void require(int64_t other, Stall why) {
    if (other > cycle) *this = {other, why};
  }
};

bool overlap(const Instruction& store, const Instruction& load) {
  if (store.operands[isa::kBuffer] != load.operands[isa::kBuffer]) return false;
  if (store.operands[isa::kBase] != load.operands[isa::kBase]) return false;
  bool found = false;
  isa::forEachLine(store, [&](int64_t written, int /*sublane*/) {
    isa::forEachLine(load, [&](int64_t read, int /*sublane*/) { found |= read == written; });
  });
  return found;
}

/// Issues the bundles of one block. Its cycles count from the start of the block.
class Scoreboard {
 public:
  Scoreboard(const isa::Program& program, const isa::Generation& chip, const Pending& pending)
      : program_(program), chip_(chip) {
    int32_t count = kMaxPorts * isa::kMaxUnits;
    for (const isa::Kind file : isa::kRegisterFiles) {
      first_register_[file] = std::exchange(count, count + chip.registers[file]);
    }
    first_sum_ = count;
    ready_.resize(count + chip.mxu.count * isa::accumulatorVregs(chip));
    for (const auto& [resource, left] : pending) ready_[resource] = left;
  }

  /// Issues `bundle`, whose first instruction has position `first` in its block.
  void issue(std::span<const Instruction> bundle, uint32_t first, BlockTiming& timing) {
    Earliest earliest{timing.cycles};
    const Instruction* owner = nullptr;
    int64_t set_up = timing.cycles;
    for (const Instruction& instruction : bundle) {
      const isa::Timing cost = isa::timingOf(chip_, instruction, program_.free_cause);
      Earliest own = earliestFor(instruction, cost);
      if (cost.setup > 0) own.require(set_up += cost.setup, Stall::kSetup);
      if (cost.free) {  // It only passes on the time at which its operands are ready.
        commit(instruction, cost, own.cycle);
        continue;
      }
      const bool tells_more =
          owner && earliest.stall == Stall::kNone && rankOf(instruction) > rankOf(*owner);
      if (!owner || tells_more || own.cycle > earliest.cycle) owner = &instruction;
      earliest.require(own.cycle, own.stall);
    }
    if (!owner) return;
    for (const Instruction& instruction : bundle) {
      const isa::Timing cost = isa::timingOf(chip_, instruction, program_.free_cause);
      if (!cost.free) commit(instruction, cost, earliest.cycle);
    }
    timing.bundles.push_back(
        {earliest.cycle, first + static_cast<uint32_t>(owner - bundle.data()), earliest.stall});
    timing.cycles = earliest.cycle + 1;
    std::erase_if(stores_, [&](const auto& store) { return store.second <= timing.cycles; });
  }

  Pending pendingAfter(int64_t cycles) const {
    Pending pending;
    for (size_t resource = 0; resource < ready_.size(); ++resource) {
      if (ready_[resource] > cycles) pending.emplace_back(resource, ready_[resource] - cycles);
    }
    return pending;
  }

 private:
  /// Each unit has an entry for each of its pipes, followed by these.
  static constexpr int kStagedWeights = static_cast<int>(isa::Pipe::kCount);
  static constexpr int kCurrentWeights = kStagedWeights + 1;
  static constexpr int kMaxPorts = kCurrentWeights + 1;

  /// Ranks instructions by how scarce their unit is. A bundle that did not stall is charged to its
  /// highest-ranking instruction.
  static int rankOf(const Instruction& instruction) {
    if (isa::isScalarSide(instruction.opcode)) return 0;
    return 1 + static_cast<int>(isa::infoOf(instruction.info().timing).pipe);
  }

  int64_t& ready(isa::Operand reg) { return ready_[first_register_[reg.kind] + reg.value]; }
  /// When the last product has been added to an accumulator.
  int64_t& summed(const Instruction& instruction, int entry) {
    return ready_[first_sum_ + entry * chip_.mxu.count + instruction.unit];
  }
  int64_t& port(const Instruction& instruction, auto number) {
    return ready_[instruction.unit * kMaxPorts + static_cast<int>(number)];
  }

  Earliest earliestFor(const Instruction& instruction, const isa::Timing& cost) {
    Earliest earliest{0};
    for (const isa::Operand operand : instruction.operands) {
      if (operand.isRegister()) earliest.require(ready(operand), Stall::kOperand);
    }
    if (cost.pipe != isa::Pipe::kNone) earliest.require(port(instruction, cost.pipe), Stall::kPipe);
    const isa::Queue popped = isa::queuePoppedBy(instruction.opcode);
    if (popped != isa::Queue::kNone) {
      earliest.require(queues_[popped][instruction.unit].front(), Stall::kQueue);
    }
    if (isa::isLoad(instruction.opcode)) {
      for (const auto& [store, done] : stores_) {
        if (overlap(*store, instruction)) earliest.require(done, Stall::kStoreToLoad);
      }
    }
    if (instruction.opcode == Opcode::kMatLatch)
      earliest.require(port(instruction, kStagedWeights), Stall::kPipe);
    if (instruction.opcode == Opcode::kPopAcc)
      earliest.require(summed(instruction, instruction.operands[0].asSigned()), Stall::kQueue);
    if (instruction.info().timing == isa::TimingClass::kMatMul)
      earliest.require(port(instruction, kCurrentWeights), Stall::kPipe);
    // The chip issues a branch early and fills its delay slots. Here it comes last in its block, so
    // it may leave once that many cycles have passed since it could have issued.
    if (instruction.info().timing == isa::TimingClass::kBranch) {
      earliest.require(earliest.cycle + cost.latency, Stall::kBranch);
    }
    return earliest;
  }

  void commit(const Instruction& instruction, const isa::Timing& cost, int64_t cycle) {
    const int64_t done = cycle + cost.latency;
    if (instruction.result) ready(instruction.result) = done;
    if (cost.pipe != isa::Pipe::kNone) port(instruction, cost.pipe) = cycle + cost.interval;
    if (cost.pipe == isa::Pipe::kMatPush) port(instruction, kStagedWeights) = done;
    if (instruction.opcode == Opcode::kMatLatch) port(instruction, kCurrentWeights) = done;
    for (auto [entry, end] = isa::accumulatorsOf(chip_, instruction); entry < end; ++entry)
      summed(instruction, entry) = done;
    if (isa::isStore(instruction.opcode)) stores_.emplace_back(&instruction, done);
    const isa::Queue popped = isa::queuePoppedBy(instruction.opcode);
    if (popped != isa::Queue::kNone) queues_[popped][instruction.unit].pop_front();
    auto& filled = queues_[isa::infoOf(instruction.info().timing).fills][instruction.unit];
    filled.insert(filled.end(), isa::queuedResults(chip_, instruction), done);
  }

  const isa::Program& program_;
  const isa::Generation& chip_;
  EnumArray<isa::Kind, int32_t> first_register_{};
  int32_t first_sum_ = 0;
  std::vector<int64_t> ready_;
  EnumArray<isa::Queue, std::array<std::deque<int64_t>, isa::kMaxUnits>> queues_;

  /// The stores of this block that a load cannot see yet, each with the cycle from which it can.
  std::vector<std::pair<const Instruction*, int64_t>> stores_;
};

}  // namespace

BlockTiming issueBlock(const isa::Program& program, const isa::Generation& chip, uint32_t block,
                       Pending& pending) {
  const std::span<const Instruction> instructions = program.blocks[block].instructions;
  Scoreboard scoreboard(program, chip, pending);
  BlockTiming timing{.block = block};
  for (uint32_t first = 0, end = 0; first < instructions.size(); first = end) {
    for (++end; end < instructions.size() && instructions[end].joins_bundle;) ++end;
    scoreboard.issue(instructions.subspan(first, end - first), first, timing);
  }
  pending = scoreboard.pendingAfter(timing.cycles);
  return timing;
}

}  // namespace tpusim::sim
