#include "compiler/schedule/dependences.h"

#include <boost/unordered/unordered_flat_map.hpp>

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "isa/timing.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;
using isa::Opcode;

bool isAccess(const Instruction& instruction) {
  return isa::isLoad(instruction.opcode) || isa::isStore(instruction.opcode);
}

void add(Dependences& list, std::optional<uint32_t> on, bool on_result) {
  if (on && (list.empty() || list.back().on != *on)) list.push_back({*on, on_result});
}

/// Whether two accesses of a vector subcore lie apart along some axis, by their constants alone.
bool areApart(const Instruction& one, const Instruction& other) {
  const isa::BoxOperands a = isa::laneOperandsOf(one).box;
  const isa::BoxOperands b = isa::laneOperandsOf(other).box;
  for (size_t i = 0; a.buffer == b.buffer && i < a.bounds.size(); i += 2) {
    const std::array bounds{a.bounds[i], a.bounds[i + 1], b.bounds[i], b.bounds[i + 1]};
    if (!std::ranges::all_of(bounds, &isa::Operand::isImmediate)) continue;
    const int64_t distance = int64_t{bounds[2].asSigned()} - bounds[0].asSigned();
    if (distance >= bounds[1].asSigned() || -distance >= bounds[3].asSigned()) return true;
  }
  return false;
}

/// The accesses to one buffer since its last `order`.
class MemoryState {
 public:
  void access(const Instruction& instruction, uint32_t position, Dependences& list) {
    const bool stores = isa::isStore(instruction.opcode);
    add(list, barrier_, false);
    isa::forEachLine(instruction, [&](int64_t offset, int /*sublane*/) {
      Line& line = lineAt(offset);
      add(list, line.store == position ? std::nullopt : line.store, !stores);
      if (!stores) return line.loads.push_back(position);
      for (const uint32_t load : line.loads) add(list, load, false);
      line.store = position;
      line.loads.clear();
    });
    since_barrier_.push_back({position, stores});
  }

  /// Adds the dependences of a vector subcore's access. It is compared with each access since the
  /// last barrier. To keep that linear, an access occasionally becomes a barrier itself.
  void accessLanes(const isa::Block& block, uint32_t position, Dependences& list) {
    constexpr size_t kMostCompared = 128;
    if (since_barrier_.size() == kMostCompared) return barrier(position, list);
    const Instruction& instruction = block.instructions[position];
    const bool stores = isa::isLaneStore(instruction.opcode);
    add(list, barrier_, false);
    for (const Dependence& earlier : since_barrier_) {
      const Instruction& other = block.instructions[earlier.on];
      if ((stores || isa::isLaneStore(other.opcode)) && !areApart(instruction, other))
        add(list, earlier.on, !stores);
    }
    since_barrier_.push_back({position, stores});
  }

  void barrier(uint32_t position, Dependences& list) {
    add(list, barrier_, false);
    list.insert(list.end(), since_barrier_.begin(), since_barrier_.end());
    *this = {};
    barrier_ = position;
  }

 private:
  struct Line {
    std::optional<uint32_t> store;
    boost::container::small_vector<uint32_t, 2> loads;
  };
  static constexpr int kGroupBits = 3;
  using Group = std::array<Line, 1 << kGroupBits>;

  /// An access mostly takes adjacent lines, which one look-up finds together.
  Line& lineAt(int64_t offset) {
    if (!last_ || offset >> kGroupBits != last_key_) {
      last_key_ = offset >> kGroupBits;
      std::unique_ptr<Group>& group = groups_[last_key_];
      if (!group) group = std::make_unique<Group>();
      last_ = group.get();
    }
    return (*last_)[offset & isa::lowBits(kGroupBits)];
  }

  boost::unordered_flat_map<int64_t, std::unique_ptr<Group>> groups_;
  Group* last_ = nullptr;
  int64_t last_key_ = 0;
  std::vector<Dependence> since_barrier_;
  std::optional<uint32_t> barrier_;
};

/// One MXU, or one queue of an XLU.
class UnitState {
 public:
  void use(const Instruction& instruction, uint32_t position, const isa::Generation& chip,
           Dependences& list) {
    accumulators_.resize(isa::accumulatorVregs(chip));
    for (auto [entry, end] = isa::accumulatorsOf(chip, instruction); entry < end; ++entry) {
      add(list, std::exchange(accumulators_[entry], position),
          static_cast<bool>(instruction.result));
    }
    if (instruction.opcode == Opcode::kPopAcc) return;
    if (isa::isPop(instruction.opcode)) {
      add(list, queued_.front(), true);
      queued_.pop_front();
      if (!pops_.empty()) add(list, pops_.back(), false);
      pops_.push_back(position);
    } else if (instruction.info().timing == isa::TimingClass::kMatPush) {
      add(list, std::exchange(push_, position), false);
      add(list, latch_, false);
    } else if (instruction.opcode == Opcode::kMatLatch) {
      add(list, push_, true);
      add(list, feed_, false);
      add(list, std::exchange(latch_, position), false);
    } else {
      add(list, std::exchange(feed_, position), false);
      add(list, latch_, true);
      queued_.insert(queued_.end(), isa::queuedResults(chip, instruction), position);
      // The results need room in the queue, which only an earlier pop can make.
      const int64_t excess = std::ssize(pops_) + std::ssize(queued_) - chip.mxu.queue_depth;
      if (excess > 0 && excess <= std::ssize(pops_)) add(list, pops_[excess - 1], false);
    }
  }

 private:
  std::optional<uint32_t> push_;
  std::optional<uint32_t> latch_;
  std::optional<uint32_t> feed_;
  std::deque<uint32_t> queued_;
  std::vector<uint32_t> pops_;
  /// For each accumulator, the last instruction that added to it or popped it.
  std::vector<std::optional<uint32_t>> accumulators_;
};

/// The queue that a sequential instruction's results pass through.
isa::Queue queueOf(const Instruction& instruction) {
  if (isa::usesMxu(instruction.opcode)) return isa::Queue::kMat;
  const isa::Queue popped = isa::queuePoppedBy(instruction.opcode);
  return popped == isa::Queue::kNone ? isa::infoOf(instruction.info().timing).fills : popped;
}

}  // namespace

bool isSequential(const Instruction& instruction) {
  const isa::TimingClass timing = instruction.info().timing;
  if (timing == isa::TimingClass::kPermute || timing == isa::TimingClass::kReduce)
    return !instruction.result;
  return (timing >= isa::TimingClass::kTranspose && timing <= isa::TimingClass::kMatPop) ||
         instruction.opcode == Opcode::kPopPermute || instruction.opcode == Opcode::kPopReduce;
}

Instruction popFor(const Instruction& instruction) {
  return {.opcode = isa::popOf(isa::infoOf(instruction.info().timing).fills),
          .unit = instruction.unit,
          .cause = instruction.cause,
          .site = instruction.site,
          .virtual_result = instruction.virtual_result,
          .result = instruction.result};
}

void separateUnrelatedAccesses(isa::Block& block) {
  struct Accesses {
    std::set<uint64_t> bases;
    bool stores = false;
  };
  std::map<uint32_t, Accesses> since_barrier;
  std::vector<Instruction> separated;
  separated.reserve(block.instructions.size());
  for (Instruction& instruction : block.instructions) {
    if (isAccess(instruction)) {
      const isa::Operand buffer = instruction.operands[isa::kBuffer];
      const uint64_t base = instruction.operands[isa::kBase].key();
      const bool stores = isa::isStore(instruction.opcode);
      Accesses& accesses = since_barrier[buffer.value];
      accesses.bases.insert(base);
      accesses.stores |= stores;
      if (accesses.stores && accesses.bases.size() > 1) {
        separated.push_back({.opcode = Opcode::kOrder,
                             .cause = instruction.cause,
                             .site = instruction.site,
                             .operands = {buffer}});
        accesses = {{base}, stores};
      }
    }
    separated.push_back(std::move(instruction));
  }
  block.instructions = std::move(separated);
}

std::vector<Dependences> dependencesOf(const isa::Block& block, const isa::Generation& chip) {
  std::map<uint32_t, MemoryState> written;
  for (const Instruction& instruction : block.instructions) {
    if (isa::writesMemory(instruction.opcode) || instruction.opcode == Opcode::kDiscard)
      written[instruction.operands[isa::kBuffer].value];
  }
  std::map<std::pair<isa::Queue, int>, UnitState> units;
  std::vector<Dependences> all(block.instructions.size());
  // The latest `check.load` of each site. The loads of a site must come after it, because it tells
  // the simulator about them.
  boost::unordered_flat_map<uint32_t, uint32_t> load_checks;
  for (uint32_t position = 0; position < all.size(); ++position) {
    const Instruction& instruction = block.instructions[position];
    if (instruction.opcode == Opcode::kCheckLoad) load_checks[instruction.site] = position;
    if (isa::isLoad(instruction.opcode) && !load_checks.empty()) {
      if (const auto check = load_checks.find(instruction.site); check != load_checks.end())
        add(all[position], check->second, false);
    }
    if (isSequential(instruction)) {
      units[{queueOf(instruction), instruction.unit}].use(instruction, position, chip,
                                                          all[position]);
    } else if (isa::isLaneAccess(instruction.opcode)) {
      const auto memory = written.find(instruction.operands[isa::kBuffer].value);
      if (memory != written.end()) memory->second.accessLanes(block, position, all[position]);
    } else if (isAccess(instruction) || instruction.opcode == Opcode::kOrder ||
               instruction.opcode == Opcode::kDiscard) {
      const auto memory = written.find(instruction.operands[isa::kBuffer].value);
      if (memory == written.end()) continue;
      isAccess(instruction) ? memory->second.access(instruction, position, all[position])
                            : memory->second.barrier(position, all[position]);
    }
  }
  return all;
}

std::vector<Dependences> withRegisters(const isa::Block& block, std::vector<Dependences> all) {
  struct Register {
    std::optional<uint32_t> writer;
    boost::container::small_vector<uint32_t, 3> readers;
  };
  boost::unordered_flat_map<uint32_t, Register> registers;
  registers.reserve(all.size());
  for (uint32_t position = 0; position < all.size(); ++position) {
    const Instruction& instruction = block.instructions[position];
    for (const isa::Operand operand : instruction.operands) {
      if (!operand.isRegister()) continue;
      Register& reg = registers[operand.value];
      reg.readers.push_back(position);
      if (reg.writer) all[position].push_back({*reg.writer, true, true});
    }
    if (!instruction.result) continue;
    Register& reg = registers[instruction.result.value];
    for (const uint32_t reader : reg.readers) {
      if (reader != position) all[position].push_back({reader, false});
    }
    if (reg.writer) all[position].push_back({*reg.writer, true});
    reg.writer = position;
    reg.readers.clear();
  }
  return all;
}

}  // namespace tpusim::compiler
