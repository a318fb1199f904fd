#include "compiler/schedule/overlap.h"

#include <algorithm>
#include <climits>

#include "compiler/schedule/dependences.h"
#include "compiler/schedule/periodic_resource.h"
#include "isa/timing.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;
using isa::Pipe;

/// How many cycles an instruction may go ahead of those that come before it in the block.
/// Assumed. It has to span a chain of two dots and a softmax; a larger one changes little.
constexpr int kWindow = 2048;
/// How many cycles before its user a lazy instruction may issue. Work for an MXU gets more, so that
/// a burst of other work does not starve the MXU.
constexpr int kLead = 4;
constexpr int kLeadForMxu = 256;

struct Node {
  isa::Timing timing;
  PeriodicResource* slot = nullptr;
  PeriodicResource* pipe = nullptr;
  int cycle = 0;
  int release = 0;         ///< The first cycle that it may take.
  int deadline = INT_MAX;  ///< The last cycle that delays nothing after it.
  /// Whether it is *lazy*: it depends only on loads and constants, so it can be moved later
  /// together with its operands.
  bool is_lazy = false;
  bool has_later_user = false;
};

class Overlapper {
 public:
  Overlapper(const isa::Block& block, const isa::Generation& chip,
             std::optional<isa::Cause> free_cause)
      : in_(block.instructions),
        chip_(chip),
        dependences_(withRegisters(block, dependencesOf(block, chip))),
        nodes_(in_.size() - (isa::endsBlock(in_.back().opcode) ? 1 : 0)) {
    for (const isa::Slot slot : all<isa::Slot>())
      slots_[slot] = PeriodicResource(chip.slots[slot], 1);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Node& node = nodes_[i];
      node.timing = isa::timingOf(chip, in_[i], free_cause);
      if (node.timing.free) continue;
      node.slot = &slots_[node.timing.slot];
      node.pipe = resourceFor(in_[i], node.timing);
    }
  }

  std::vector<Instruction> run() {
    placeEarly();
    sink();
    return inOrderOfTime();
  }

 private:
  /// The reservations of the instruction's pipe, or null. Pushes and multiplies need none, because
  /// each follows the previous one on its MXU by `gap`.
  PeriodicResource* resourceFor(const Instruction& instruction, const isa::Timing& timing) {
    if (timing.pipe == Pipe::kNone || timing.pipe == Pipe::kMatPush ||
        timing.pipe == Pipe::kMatMul || timing.interval == 0)
      return nullptr;
    const bool has_unit = timing.pipe == Pipe::kMatPop;
    std::optional<PeriodicResource>& pool = pipes_[timing.pipe][has_unit ? instruction.unit : 0];
    if (!pool)
      pool.emplace(has_unit ? 1 : isa::unitCount(chip_, instruction.opcode), timing.interval);
    return &*pool;
  }

  /// The cycles that must pass between an instruction and one that depends on it.
  int gap(Dependence dependence, const Node& user) const {
    const isa::Timing& timing = nodes_[dependence.on].timing;
    const Instruction& earlier = in_[dependence.on];
    const bool has_pop =
        earlier.result && isa::infoOf(earlier.info().timing).fills != isa::Queue::kNone;
    if (dependence.on_result) return timing.latency + (has_pop ? 1 : 0);
    return timing.pipe == user.timing.pipe ? timing.interval : 0;
  }

  /// Moves from `cycle` by `step` until both the slot and the pipe have room.
  static int agreed(const Node& node, int cycle, auto&& step) {
    if (!node.slot) return cycle;
    while (true) {
      const int in_slot = step(*node.slot, cycle);
      cycle = node.pipe ? step(*node.pipe, in_slot) : in_slot;
      if (cycle == in_slot) return cycle;
    }
  }

  static void take(Node& node, int cycle) {
    node.cycle = cycle;
    if (node.slot) node.slot->take(cycle);
    if (node.pipe) node.pipe->take(cycle);
  }

  static void release(const Node& node) {
    if (node.slot) node.slot->release(node.cycle);
    if (node.pipe) node.pipe->release(node.cycle);
  }

  int readyAt(size_t position, size_t placed) const {
    int ready = std::max(0, latest_ - kWindow);
    for (const Dependence dependence : dependences_[position]) {
      if (dependence.on < placed)
        ready = std::max(ready, nodes_[dependence.on].cycle + gap(dependence, nodes_[position]));
    }
    return ready;
  }

  static int firstRoom(const Node& node, int from) {
    return agreed(node, from,
                  [](const PeriodicResource& pool, int at) { return pool.firstFrom(at); });
  }

  /// A lazy instruction could be placed very early, and in a busy region the backward pass could
  /// not move it later again. So the lazy instructions before `user` are released only just in time
  /// for it.
  void releaseLazyWork(size_t first, size_t user) {
    const int lead = isa::usesMxu(in_[user].opcode) ? kLeadForMxu : kLead;
    const int wanted = firstRoom(nodes_[user], readyAt(user, first)) - lead;
    for (size_t i = first; i <= user; ++i) nodes_[i].release = wanted;
    for (size_t i = user; i > first; --i) {
      for (const Dependence dependence : dependences_[i]) {
        int& release = nodes_[dependence.on].release;
        release = std::min(release, nodes_[i].release - gap(dependence, nodes_[i]));
      }
    }
  }

  void placeEarly() {
    for (size_t i = 0, placed = 0; i < nodes_.size(); ++i) {
      const auto isEager = [&](Dependence it) { return it.is_operand && !nodes_[it.on].is_lazy; };
      nodes_[i].is_lazy =
          in_[i].result && !isSequential(in_[i]) && std::ranges::none_of(dependences_[i], isEager);
      if (nodes_[i].is_lazy && i + 1 < nodes_.size()) continue;
      if (placed < i) releaseLazyWork(placed, i);
      for (; placed <= i; ++placed) {
        Node& node = nodes_[placed];
        take(node, firstRoom(node, std::max(node.release, readyAt(placed, placed))));
        latest_ = std::max(latest_, node.cycle);
      }
    }
  }

  void sink() {
    for (size_t i = nodes_.size(); i-- > 0;) {
      Node& node = nodes_[i];
      int freed = 0;
      for (const Dependence dependence : dependences_[i]) {
        Node& operand = nodes_[dependence.on];
        if (dependence.is_operand && !std::exchange(operand.has_later_user, true) &&
            !operand.is_lazy)
          ++freed;
      }
      const bool helps = freed <= (in_[i].result ? 1 : 0) || isSequential(in_[i]);
      if (helps && node.deadline != INT_MAX && node.deadline > node.cycle) moveToDeadline(node);
      for (const Dependence dependence : dependences_[i]) {
        int& deadline = nodes_[dependence.on].deadline;
        deadline = std::min(deadline, node.cycle - gap(dependence, node));
      }
    }
  }

  static void moveToDeadline(Node& node) {
    const int floor = std::max(node.cycle, node.deadline - 4 * kWindow);
    const int later = agreed(node, node.deadline, [&](const PeriodicResource& pool, int at) {
      return at > floor ? pool.lastUpTo(at, floor) : at;
    });
    if (later <= floor) return;
    release(node);
    take(node, later);
  }

  bool needsPop(size_t i) const { return in_[i].result && nodes_[i].timing.pipe == Pipe::kXlu; }

  std::vector<Instruction> inOrderOfTime() const {
    struct Event {
      int cycle;
      uint32_t rank;  ///< Breaks ties.
      uint32_t position;
      bool is_pop;
      auto operator<=>(const Event&) const = default;
    };
    std::vector<Event> events;
    events.reserve(nodes_.size());
    for (uint32_t i = 0; i < nodes_.size(); ++i) events.push_back({nodes_[i].cycle, i, i, false});
    std::ranges::sort(events);

    // Pops keep the order of their instructions, which all take equally long in one queue.
    std::vector<uint8_t> units(nodes_.size());
    for (uint32_t rank = 0; rank < nodes_.size(); ++rank) {
      events[rank].rank = rank;
      const uint32_t position = events[rank].position;
      if (!needsPop(position)) continue;
      units[position] = (events.size() - nodes_.size()) % chip_.xlus;
      events.push_back(
          {events[rank].cycle + nodes_[position].timing.latency, rank, position, true});
    }
    if (events.size() > nodes_.size()) std::ranges::sort(events);

    std::vector<Instruction> out;
    out.reserve(events.size() + 1);
    for (const auto [cycle, rank, position, is_pop] : events) {
      Instruction& instruction = out.emplace_back(in_[position]);
      if (!needsPop(position)) continue;
      instruction.unit = units[position];
      if (is_pop) {
        instruction = popFor(instruction);
      } else {
        instruction.result = {};
      }
    }
    if (nodes_.size() < in_.size()) out.push_back(in_.back());
    return out;
  }

  const std::vector<Instruction>& in_;
  const isa::Generation& chip_;
  std::vector<Dependences> dependences_;
  /// One node for each instruction, except the one that ends the block.
  std::vector<Node> nodes_;
  int latest_ = 0;
  EnumArray<isa::Slot, PeriodicResource> slots_;
  EnumArray<Pipe, std::array<std::optional<PeriodicResource>, isa::kMaxUnits>> pipes_;
};

}  // namespace

isa::Block overlapped(const isa::Block& block, const isa::Generation& chip,
                      std::optional<isa::Cause> free_cause) {
  if (block.instructions.empty()) return block;
  return {Overlapper(block, chip, free_cause).run(), block.in_body};
}

}  // namespace tpusim::compiler
