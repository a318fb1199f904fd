#include "compiler/schedule/skew.h"

#include <algorithm>
#include <limits>

#include "compiler/schedule/dependences.h"
#include "isa/timing.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;

constexpr double kNever = std::numeric_limits<double>::infinity();
/// How many cycles one resource may run ahead of the busiest.
constexpr double kLead = 16;
/// The same for pushes, which should end before the MXU has finished with its current weights.
constexpr double kPushLead = 256;
/// How far a chain of latencies may fall behind the work that does not wait for it.
constexpr double kLongestDelay = 1024;

/// When each instruction would issue if there were no latencies, and the block's order were kept.
class Pace {
 public:
  explicit Pace(const isa::Generation& chip) : chip_(chip) {}

  double next(const Instruction& instruction, const isa::Timing& timing) {
    if (timing.free) return now_;
    double turn = take(slots_[timing.slot], 1.0 / chip_.slots[timing.slot], kLead);
    if (timing.pipe != isa::Pipe::kNone) {
      const bool has_unit = isa::unitKindOf(instruction.opcode) == "mxu";
      const double share = has_unit ? 1 : isa::unitCount(chip_, instruction.opcode);
      const bool is_push = timing.pipe == isa::Pipe::kMatPush;
      const double on_pipe = take(pipes_[timing.pipe][has_unit ? instruction.unit : 0],
                                  timing.interval / share, is_push ? kPushLead : kLead);
      turn = is_push ? on_pipe : std::max(turn, on_pipe);
    }
    return turn;
  }

  void catchUp(double cycle) { now_ = std::max(now_, cycle); }

 private:
  double take(double& free_at, double cycles, double lead) {
    const double turn = std::max(free_at, now_ - lead);
    free_at = turn + cycles;
    catchUp(turn);
    return turn;
  }

  const isa::Generation& chip_;
  double now_ = 0;
  EnumArray<isa::Slot, double> slots_{};
  EnumArray<isa::Pipe, std::array<double, isa::kMaxUnits>> pipes_{};
};

struct Node {
  isa::Timing timing;
  double turn = 0;  ///< By `Pace`.
  double cycle = -kNever;
  /// It descends from loads and constants alone, so it can wait until its users want it.
  bool is_lazy = false;
  double wanted = kNever;
};

class Skewer {
 public:
  Skewer(const isa::Block& block, const isa::Generation& chip, std::optional<isa::Cause> waived)
      : in_(block.instructions),
        chip_(chip),
        dependences_(withRegisters(block, dependencesOf(block, chip))),
        nodes_(in_.size() - (isa::endsBlock(in_.back().opcode) ? 1 : 0)) {
    for (size_t i = 0; i < nodes_.size(); ++i)
      nodes_[i].timing = isa::timingOf(chip, in_[i], waived);
  }

  std::vector<Instruction> run() {
    delayUsers();
    placeLazyWork();
    return inOrderOfTime();
  }

 private:
  /// The cycles that must pass between an instruction and one that depends on it.
  double gap(Dependence dependence, const Node& user) const {
    const isa::Timing& timing = nodes_[dependence.on].timing;
    const Instruction& earlier = in_[dependence.on];
    const bool has_pop =
        earlier.result && isa::infoOf(earlier.info().timing).fills != isa::Queue::kNone;
    if (dependence.on_result) return timing.latency + (has_pop ? 1 : 0);
    return timing.pipe == user.timing.pipe ? timing.interval : 0;
  }

  void delayUsers() {
    Pace pace(chip_);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Node& node = nodes_[i];
      node.turn = pace.next(in_[i], node.timing);
      node.is_lazy = in_[i].result && !isSequential(in_[i]);
      for (const Dependence dependence : dependences_[i]) {
        const Node& earlier = nodes_[dependence.on];
        node.cycle = std::max(node.cycle, earlier.cycle + gap(dependence, node));
        if (dependence.is_operand && !earlier.is_lazy) node.is_lazy = false;
      }
      if (node.is_lazy) continue;
      node.cycle = std::max(node.cycle, node.turn);
      pace.catchUp(node.cycle - kLongestDelay);
    }
  }

  /// A lazy instruction is delayed as much as the least delayed of its users.
  void placeLazyWork() {
    for (size_t i = nodes_.size(); i-- > 0;) {
      Node& node = nodes_[i];
      if (node.is_lazy)
        node.cycle = std::max(node.cycle, node.wanted == kNever ? node.turn : node.wanted);
      for (const Dependence dependence : dependences_[i]) {
        Node& earlier = nodes_[dependence.on];
        const double ahead = std::max(gap(dependence, node), node.turn - earlier.turn);
        earlier.wanted = std::min(earlier.wanted, node.cycle - ahead);
      }
    }
  }

  bool needsPop(size_t i) const {
    return in_[i].result && nodes_[i].timing.pipe == isa::Pipe::kXlu;
  }

  std::vector<Instruction> inOrderOfTime() const {
    struct Event {
      double cycle;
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
  /// For all but an instruction that ends the block.
  std::vector<Node> nodes_;
};

}  // namespace

isa::Block skewed(const isa::Block& block, const isa::Generation& chip,
                  std::optional<isa::Cause> waived) {
  if (block.instructions.empty()) return block;
  return {Skewer(block, chip, waived).run(), block.in_body};
}

}  // namespace tpusim::compiler
