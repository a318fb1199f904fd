#include "compiler/schedule/order.h"

#include <algorithm>
#include <optional>

#include "compiler/schedule/dependences.h"
#include "isa/timing.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;
using Positions = boost::container::small_vector<uint32_t, 3>;

/// A value with more users left than this is shared by many tiles, and is not worth finishing.
constexpr uint32_t kFewUsers = 3;
/// The most instructions that finishing a value may pull in.
constexpr size_t kSmallPull = 32;

struct Node {
  Positions before;    ///< Everything that must come first, the longest chain first.
  Positions operands;  ///< Those whose vreg or mask it reads.
  Positions users;
  uint32_t users_left = 0;
  uint32_t depth = 0;
  bool is_needed = false;  ///< Something else in the block depends on it.
  bool done = false;
};

void addOnce(Positions& list, uint32_t position) {
  if (std::ranges::find(list, position) == list.end()) list.push_back(position);
}

/// Estimates when each MXU instruction would issue if only the MXUs and the latencies took time.
/// The block lists the jobs one after another, and this interleaves the jobs that run on different
/// MXUs at once.
class MxuTimetable {
 public:
  MxuTimetable(const isa::Generation& chip, size_t count) : chip_(chip) { times_.reserve(count); }

  /// Takes the block's instructions in order.
  void add(const Instruction& instruction, const Dependences& dependences) {
    int64_t start = 0;
    for (const Dependence dependence : dependences) {
      const Times& earlier = times_[dependence.on];
      start = std::max(start, dependence.on_result ? earlier.done : earlier.start);
    }
    const isa::Timing timing = isa::timingOf(chip_, instruction, std::nullopt);
    if (isa::usesMxu(instruction.opcode)) {
      if (timing.pipe == isa::Pipe::kMatPush || timing.pipe == isa::Pipe::kMatMul) {
        int64_t& free_at = free_at_[timing.pipe][instruction.unit];
        start = std::max(start, free_at);
        free_at = start + timing.interval;
      }
      entries_.emplace_back(start, times_.size());
    }
    times_.push_back({start, start + timing.latency});
  }

  /// Chains the MXU instructions in order of time, by making each the first dependence of the next.
  void chain(std::vector<Node>& nodes) {
    std::ranges::sort(entries_);
    for (size_t i = 1; i < entries_.size(); ++i) {
      Positions& before = nodes[entries_[i].second].before;
      before.insert(before.begin(), entries_[i - 1].second);
      nodes[entries_[i - 1].second].is_needed = true;
    }
  }

 private:
  struct Times {
    int64_t start;
    int64_t done;
  };

  const isa::Generation& chip_;
  std::vector<Times> times_;
  std::vector<std::pair<int64_t, uint32_t>> entries_;
  EnumArray<isa::Pipe, std::array<int64_t, isa::kMaxUnits>> free_at_{};
};

std::vector<Node> buildGraph(const isa::Block& block, size_t count, const isa::Generation& chip) {
  std::vector<Dependences> dependences = withRegisters(block, dependencesOf(block, chip));
  MxuTimetable timetable(chip, count);
  std::optional<uint32_t> last_transpose;
  std::vector<Node> nodes(count);
  for (uint32_t position = 0; position < count; ++position) {
    const Instruction& instruction = block.instructions[position];
    Node& node = nodes[position];
    // The lowering already interleaves the XLUs' transposes in a good order, so that order is kept.
    if (isSequential(instruction) && !isa::usesMxu(instruction.opcode)) {
      if (last_transpose) dependences[position].push_back({*last_transpose, false});
      last_transpose = position;
    }
    timetable.add(instruction, dependences[position]);
    for (const Dependence dependence : dependences[position]) {
      node.before.push_back(dependence.on);
      if (dependence.is_operand &&
          block.instructions[dependence.on].result.kind != isa::Kind::kScalar)
        addOnce(node.operands, dependence.on);
    }

    for (const uint32_t operand : node.operands) {
      nodes[operand].users.push_back(position);
      ++nodes[operand].users_left;
    }
    for (const uint32_t earlier : node.before) {
      node.depth = std::max(node.depth, nodes[earlier].depth + 1);
      nodes[earlier].is_needed = true;
    }
    std::ranges::sort(node.before, {},
                      [&](uint32_t earlier) { return std::pair(~nodes[earlier].depth, earlier); });
  }
  timetable.chain(nodes);
  return nodes;
}

class Orderer {
 public:
  Orderer(const isa::Block& block, size_t count, const isa::Generation& chip)
      : instructions_(block.instructions), nodes_(buildGraph(block, count, chip)) {}

  std::vector<uint32_t> run() {
    for (uint32_t position = 0; position < nodes_.size(); ++position) {
      const isa::Opcode opcode = instructions_[position].opcode;
      if (nodes_[position].is_needed && !isa::writesMemory(opcode) &&
          opcode != isa::Opcode::kCheckLoad)
        continue;
      pull(position);
    }
    return std::move(order_);
  }

 private:
  void pull(uint32_t root) {
    std::vector<std::pair<uint32_t, size_t>> stack{{root, 0}};
    while (!stack.empty()) {
      auto& [position, next] = stack.back();
      const Node& node = nodes_[position];
      if (!node.done && next < node.before.size()) {
        const uint32_t earlier = node.before[next++];
        if (!nodes_[earlier].done) stack.emplace_back(earlier, 0);
        continue;
      }
      if (!node.done) emit(position);
      stack.pop_back();
      finish();
    }
  }

  void finish() {
    while (!to_finish_.empty()) {
      const uint32_t user = to_finish_.back();
      to_finish_.pop_back();
      missing_.clear();
      size_t budget = kSmallPull;
      if (collectMissing(user, budget))
        std::ranges::for_each(missing_, [&](uint32_t position) { emit(position); });
    }
  }

  /// Lists the instructions that `position` still needs, followed by `position` itself. Returns
  /// false if that exceeds the budget.
  bool collectMissing(uint32_t position, size_t& budget) {
    if (nodes_[position].done || std::ranges::find(missing_, position) != missing_.end())
      return true;
    if (budget-- == 0 || isSequential(instructions_[position])) return false;
    for (const uint32_t earlier : nodes_[position].before) {
      if (!collectMissing(earlier, budget)) return false;
    }
    missing_.push_back(position);
    return true;
  }

  void emit(uint32_t position) {
    Node& node = nodes_[position];
    node.done = true;
    order_.push_back(position);
    for (const uint32_t operand : node.operands) {
      if (--nodes_[operand].users_left == 1) finishIfReady(operand);
    }
    // A value without operands can be recomputed when it is needed, so there is no reason to emit
    // its users early.
    if (node.operands.empty() && !isSequential(instructions_[position])) return;
    if (node.users_left <= kFewUsers)
      to_finish_.insert(to_finish_.end(), node.users.rbegin(), node.users.rend());
  }

  /// The value's last user would free its register, so it is emitted now if all its operands are
  /// ready.
  void finishIfReady(uint32_t value) {
    const auto isDone = [&](uint32_t position) { return nodes_[position].done; };
    const uint32_t user = *std::ranges::find_if_not(nodes_[value].users, isDone);
    if (std::ranges::all_of(nodes_[user].before, isDone)) to_finish_.push_back(user);
  }

  const std::vector<Instruction>& instructions_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> order_;
  std::vector<uint32_t> to_finish_;
  std::vector<uint32_t> missing_;
};

}  // namespace

void order(isa::Block& block, const isa::Generation& chip) {
  if (block.instructions.empty()) return;
  const bool has_end = isa::endsBlock(block.instructions.back().opcode);
  std::vector<Instruction> ordered;
  ordered.reserve(block.instructions.size());
  for (const uint32_t position :
       Orderer(block, block.instructions.size() - (has_end ? 1 : 0), chip).run()) {
    ordered.push_back(std::move(block.instructions[position]));
  }
  if (has_end) ordered.push_back(std::move(block.instructions.back()));
  block.instructions = std::move(ordered);
}

}  // namespace tpusim::compiler
