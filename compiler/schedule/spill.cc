#include "compiler/schedule/spill.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "isa/error.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;
using isa::Operand;

/// A store to a slot must wait for the last load from it, so this many of the most recently freed
/// slots are not reused.
constexpr size_t kRestingSlots = 16;

struct Local {
  uint32_t writer = 0;
  boost::container::small_vector<uint32_t, 2> uses;
  size_t next = 0;
  uint32_t next_use = 0;  ///< `uses[next]`, while it is in a register.
  Operand reg;            ///< Absent while it is evicted.
  std::optional<uint32_t> slot;

  bool isDead() const { return next == uses.size(); }
};

class Spiller {
 public:
  Spiller(const isa::Block& block, isa::Kind file, int capacity, const Reservations& reservations,
          SpillArea& area)
      : in_(block.instructions), file_(file), capacity_(capacity), area_(area) {
    locals_.reserve(in_.size());
    for (uint32_t position = 0; position < in_.size(); ++position) {
      const Instruction& instruction = in_[position];
      for (const Operand operand : instruction.operands) {
        if (operand.kind != file || reservations.isGlobal(operand)) continue;
        const auto local = locals_.find(operand.value);
        if (local == locals_.end())
          badInput("register {} is read before it is written", operand.value);
        if (local->second.uses.empty() || local->second.uses.back() != position)
          local->second.uses.push_back(position);
      }
      const Operand result = instruction.result;
      if (result.kind == file && !reservations.isGlobal(result) &&
          !locals_.try_emplace(result.value, Local{position}).second) {
        badInput("register {} is written twice in one block", result.value);
      }
      if (result.kind == isa::Kind::kScalar) last_write_[result.key()] = position;
      if (isa::isStore(instruction.opcode)) last_write_[placeOf(instruction)] = position;
    }
  }

  std::vector<Instruction> run() {
    out_.reserve(2 * in_.size());
    for (const Instruction& original : in_) {
      Instruction instruction = original;
      boost::container::small_vector<Local*, 4> used;
      for (const Operand operand : instruction.operands) {
        Local* local = localOf(operand);
        if (local && std::ranges::count(used, local) == 0) used.push_back(local);
      }
      for (Local* local : used) bringBack(*local, original);
      for (Operand& operand : instruction.operands) {
        if (const Local* local = localOf(operand)) operand = local->reg;
      }
      for (Local* local : used) {
        ++local->next;
        if (local->isDead()) {
          retire(*local);
        } else {
          local->next_use = local->uses[local->next];
        }
      }
      if (Local* result = localOf(instruction.result)) {
        makeRoom(original);
        result->reg = instruction.result;
        if (!result->isDead()) admit(*result);
      }
      out_.push_back(std::move(instruction));
    }
    return std::move(out_);
  }

 private:
  Local* localOf(Operand operand) {
    const auto found = operand.kind == file_ ? locals_.find(operand.value) : locals_.end();
    return found == locals_.end() ? nullptr : &found->second;
  }

  /// A key for the memory that an access may touch: one slot of the spill area, or otherwise a
  /// whole buffer.
  uint64_t placeOf(const Instruction& access) const {
    const Operand buffer = access.operands[isa::kBuffer];
    return buffer.key() |
           (area_.holds(buffer) ? uint64_t{access.operands[isa::kOffset].value} << 32 : 0);
  }

  /// Whether the value can be recomputed anywhere later in the block, by repeating its instruction.
  bool canRepeat(const Local& local) const {
    const Instruction& writer = in_[local.writer];
    const auto changes = [&](uint64_t key) {
      const auto write = last_write_.find(key);
      return write != last_write_.end() && write->second > local.writer;
    };
    if (isa::isLoad(writer.opcode) ? changes(placeOf(writer)) : !isa::isPure(writer.opcode))
      return false;
    return std::ranges::none_of(writer.operands, [&](Operand operand) {
      return operand.isRegister() && (operand.kind != isa::Kind::kScalar ||
                                      file_ == isa::Kind::kScalar || changes(operand.key()));
    });
  }

  void admit(Local& local) {
    local.next_use = local.uses[local.next];
    live_.push_back(&local);
  }

  void retire(Local& local) {
    std::erase(live_, &local);
    if (local.slot && file_ != isa::Kind::kMask) free_slots_.push_back(*local.slot);
  }

  /// Evicts the value that is needed latest. The current instruction's operands are needed soonest,
  /// so they are never evicted.
  void makeRoom(const Instruction& near) {
    if (live_.size() < capacity_) return;
    const auto latest = std::ranges::max_element(live_, {}, &Local::next_use);
    Local& victim = **latest;
    live_.erase(latest);
    if (!victim.slot && !canRepeat(victim)) {
      if (free_slots_.size() <= kRestingSlots)
        free_slots_.push_front(area_.localSlot(file_, slots_++));
      victim.slot = free_slots_.front();
      free_slots_.pop_front();
      out_.push_back(area_.save(victim.reg, *victim.slot, near));
    }
    victim.reg = {};
  }

  void bringBack(Local& local, const Instruction& near) {
    if (local.reg) return;
    makeRoom(near);
    local.reg = area_.newRegister(file_);
    Instruction& again = out_.emplace_back(local.slot ? area_.restore(local.reg, *local.slot, near)
                                                      : in_[local.writer]);
    again.result = local.reg;
    again.cause = isa::Cause::kSpill;
    admit(local);
  }

  const std::vector<Instruction>& in_;
  isa::Kind file_;
  size_t capacity_;
  SpillArea& area_;
  boost::unordered_flat_map<uint32_t, Local> locals_;
  /// The position of the last write to each scalar register (by `Operand::key`) and to each place
  /// in memory (by `placeOf`).
  boost::unordered_flat_map<uint64_t, uint32_t> last_write_;
  std::vector<Local*> live_;
  std::deque<uint32_t> free_slots_;
  size_t slots_ = 0;
  std::vector<Instruction> out_;
};

}  // namespace

void spill(isa::Block& block, isa::Kind file, int capacity, const Reservations& reservations,
           SpillArea& area) {
  if (pressureOf(block, file, [&](Operand reg) { return reservations.isGlobal(reg); }).peak <=
      capacity)
    return;
  block.instructions = Spiller(block, file, capacity, reservations, area).run();
}

}  // namespace tpusim::compiler
