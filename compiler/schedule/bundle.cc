#include "compiler/schedule/bundle.h"

#include <algorithm>

#include "compiler/schedule/dependences.h"
#include "compiler/schedule/reservation_table.h"
#include "isa/error.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;
using isa::Kind;
using isa::Operand;

/// How far back an instruction may go, which bounds the search for a free slot.
constexpr int kLookBack = 1024;
/// How many users ahead `wantedAt` looks.
constexpr int kLookAhead = 4;
/// Cycles that an instruction is placed ahead of need, in case its slot is taken.
constexpr int kSlack = 2;

struct Register {
  int ready = 0;
  int last_read = 0;
  bool in_use = false;

  int freeAt() const { return std::max(ready, last_read); }
};

/// What is known about a virtual register in this block.
struct Value {
  uint32_t first_user = 0;  ///< Zero if there is none.
  uint32_t last_user = 0;
  std::optional<uint32_t> assigned;
  bool is_global = false;
};

struct Choice {
  int cycle;
  int unit;
};

class Bundler {
 public:
  Bundler(const isa::Block& block, const RegisterSets& taken, const isa::Generation& chip,
          const Reservations& reservations, std::optional<isa::Cause> free_cause)
      : in_(block.instructions),
        chip_(chip),
        free_cause_(free_cause),
        dependences_(dependencesOf(block, chip)),
        reserved_(chip) {
    for (const Kind file : isa::kRegisterFiles) {
      registers_[file].resize(chip.registers[file]);
      for (const uint32_t number : taken[file]) registers_[file][number].in_use = true;
    }
    values_.reserve(in_.size());
    timings_.reserve(in_.size());
    placed_.reserve(in_.size() + in_.size() / 4);  // There are pops to add.
    const auto note = [&](Operand reg) -> Value& {
      const auto [entry, is_new] = values_.try_emplace(reg.value);
      if (is_new && reservations.isGlobal(reg))
        entry->second = {.assigned = reservations.registers.at(reg.value), .is_global = true};
      return entry->second;
    };
    for (uint32_t position = 0; position < in_.size(); ++position) {
      timings_.push_back(isa::timingOf(chip, in_[position], free_cause_));
      for (const Operand operand : in_[position].operands) {
        if (!operand.isRegister()) continue;
        Value& value = note(operand);
        if (value.first_user == 0) value.first_user = position;
        value.last_user = position;
      }
      if (in_[position].result) note(in_[position].result);
    }
  }

  Bundles run() {
    for (uint32_t position = 0; position < in_.size(); ++position) place(position);
    std::ranges::sort(issued_);
    std::vector<Instruction> bundled;
    bundled.reserve(issued_.size());
    for (int previous = -1; const auto [cycle, number] : issued_) {
      bundled.push_back(std::move(placed_[number]));
      bundled.back().joins_bundle = std::exchange(previous, cycle) == cycle;
    }
    return {std::move(bundled), end_ + 1, reserved_.busiest()};
  }

 private:
  /// The earliest cycle that the instruction's dependences allow, counting only the instructions
  /// that are already placed.
  int readyAt(uint32_t position) const {
    int cycle = 0;
    for (const Operand operand : in_[position].operands) {
      if (!operand.isRegister()) continue;
      if (const auto assigned = values_.at(operand.value).assigned)
        cycle = std::max(cycle, registers_[operand.kind][*assigned].ready);
    }
    for (const auto [on, on_result, is_operand] : dependences_[position]) {
      if (on < cycles_.size())
        cycle = std::max(cycle, cycles_[on] + (on_result ? timings_[on].latency : 0));
    }
    return cycle;
  }

  /// The cycle in which the result is first needed. Issuing earlier would only make it wait in a
  /// register.
  int wantedAt(uint32_t position, int steps) const {
    const Operand result = in_[position].result;
    const uint32_t user = result ? values_.at(result.value).first_user : 0;
    if (user <= position || steps == 0) return 0;
    return std::max(readyAt(user), wantedAt(user, steps - 1)) - timings_[position].latency - kSlack;
  }

  /// Frees the registers that the instruction is the last to read. Returns whether its result can
  /// have one of them.
  bool releaseOperands(uint32_t position) {
    bool reusable = false;
    for (const Operand operand : in_[position].operands) {
      if (!operand.isRegister()) continue;
      const Value& value = values_.at(operand.value);
      if (!value.assigned) badInput("register {} is read before it is written", operand.value);
      if (value.is_global || value.last_user != position) continue;
      registers_[operand.kind][*value.assigned].in_use = false;
      reusable |= operand.kind == in_[position].result.kind;
    }
    return reusable;
  }

  /// Among the registers that are free by `cycle`, returns the one that was freed last. That leaves
  /// the ones freed earlier for instructions that can run earlier. If none is free by then, returns
  /// the one that is freed first.
  uint32_t chooseRegister(Kind file, int cycle) const {
    // Each register's cost has the register's number in its low bits, so that one vectorised
    // minimum finds the best. This loop is the hottest in the compiler.
    constexpr uint64_t kTaken = UINT64_MAX;
    uint64_t best = kTaken;
    for (uint32_t number = 0; const Register& reg : registers_[file]) {
      const int wait = reg.freeAt() - cycle;
      const uint64_t cost = wait > 0 ? uint64_t{1} << 31 | wait : -wait;
      best = std::min(best, (cost << 32 | number++) | (reg.in_use ? kTaken : 0));
    }
    if (best == kTaken)
      fail(ErrorKind::kUnsupported, "an instruction needs more registers than {} has", chip_.name);
    return static_cast<uint32_t>(best);
  }

  /// Finds the earliest cycle and unit for an instruction. If it has a `pop`, that is placed
  /// exactly one latency later. Every result of a queue then takes equally long, so the queue stays
  /// in order wherever an instruction goes.
  Choice search(uint32_t position, const std::optional<isa::Timing>& pop, int from) const {
    const Instruction& instruction = in_[position];
    const isa::Timing& timing = timings_[position];
    const int end_unit = pop ? isa::unitCount(chip_, instruction.opcode) : instruction.unit + 1;
    for (int cycle = from;; ++cycle) {
      for (int unit = pop ? 0 : instruction.unit; unit < end_unit; ++unit) {
        if (reserved_.isFree(timing, unit, cycle) &&
            (!pop || reserved_.isFree(*pop, unit, cycle + timing.latency)))
          return {cycle, unit};
      }
    }
  }

  void issue(Instruction instruction, const isa::Timing& timing, int cycle) {
    reserved_.book(timing, instruction.unit, cycle);
    end_ = std::max(end_, cycle);
    if (const Operand result = instruction.result)
      registers_[result.kind][result.value].ready = cycle + timing.latency;
    if (instruction.opcode == isa::Opcode::kOrder) return;
    issued_.emplace_back(cycle, placed_.size());
    placed_.push_back(std::move(instruction));
  }

  void place(uint32_t position) {
    Instruction instruction = in_[position];
    const isa::Timing& timing = timings_[position];
    const isa::Queue queue = isa::infoOf(instruction.info().timing).fills;
    std::optional<Instruction> pop;
    std::optional<isa::Timing> pop_timing;
    if (queue != isa::Queue::kNone && instruction.result && !timing.free) {
      pop = popFor(instruction);
      pop_timing = isa::timingOf(chip_, *pop, free_cause_);
    }
    const int write_delay = pop ? timing.latency : 0;

    int from =
        std::max(readyAt(position), isa::endsBlock(instruction.opcode) ? end_ : end_ - kLookBack);
    if (!releaseOperands(position) && !isSequential(instruction))
      from = std::max(from, wantedAt(position, kLookAhead));
    Choice choice = search(position, pop_timing, from);
    if (Operand& result = instruction.result) {
      Value& value = values_.at(result.value);
      result.value = value.is_global ? value.assigned.value_or(0)
                                     : chooseRegister(result.kind, choice.cycle + write_delay);
      Register& reg = registers_[result.kind][result.value];
      if (reg.freeAt() > choice.cycle + write_delay)
        choice = search(position, pop_timing, reg.freeAt() - write_delay);
      reg.in_use = value.is_global || value.last_user > position;
      value.assigned = result.value;
    }
    for (Operand& operand : instruction.operands) {
      if (!operand.isRegister()) continue;
      operand.value = values_.at(operand.value).assigned.value_or(0);
      int& last_read = registers_[operand.kind][operand.value].last_read;
      last_read = std::max(last_read, choice.cycle);
    }

    cycles_.push_back(choice.cycle);
    instruction.unit = choice.unit;
    if (pop) {
      pop->unit = choice.unit;
      pop->result = std::exchange(instruction.result, {});
    }
    issue(std::move(instruction), timing, choice.cycle);
    if (pop && pop_timing) issue(*pop, *pop_timing, choice.cycle + write_delay);
  }

  const std::vector<Instruction>& in_;
  const isa::Generation& chip_;
  std::optional<isa::Cause> free_cause_;
  std::vector<Dependences> dependences_;
  std::vector<isa::Timing> timings_;
  boost::unordered_flat_map<uint32_t, Value> values_;
  EnumArray<Kind, std::vector<Register>> registers_;
  ReservationTable reserved_;
  /// The cycle of each instruction of `in_` that has been placed.
  std::vector<int> cycles_;
  int end_ = 0;
  /// A cycle and a position in `placed_`, so that a bundle keeps the order of the block.
  std::vector<std::pair<int, uint32_t>> issued_;
  std::vector<Instruction> placed_;
};

}  // namespace

Bundles bundle(const isa::Block& block, const RegisterSets& taken, const isa::Generation& chip,
               const Reservations& reservations, std::optional<isa::Cause> free_cause) {
  return Bundler(block, taken, chip, reservations, free_cause).run();
}

}  // namespace tpusim::compiler
