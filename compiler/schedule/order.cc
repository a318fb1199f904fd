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
/// How many instructions finishing may pull in.
constexpr size_t kSmallPull = 32;

struct Node {
  Positions before;    ///< Everything that must come first, the longest chain first.
  Positions operands;  ///< Those whose vreg or mask it reads.
  Positions users;
  uint32_t users_left = 0;
  uint32_t depth = 0;
  int64_t mxu_cycle = 0;   ///< Of a multiply; see `multipliesOf`.
  bool is_needed = false;  ///< Something else in the block depends on it.
  bool done = false;
};

void addOnce(Positions& list, uint32_t position) {
  if (std::ranges::find(list, position) == list.end()) list.push_back(position);
}

/// The lowering interleaves the units as they should run, so that order stands: among all
/// transposes, and within each *round* of the MXUs, which starts with its pushes.
class Interleaving {
 public:
  /// The instruction that a sequential one must follow.
  std::optional<uint32_t> follow(const Instruction& instruction, uint32_t position) {
    if (isa::unitKindOf(instruction.opcode) != "mxu") return std::exchange(last_xlu_, position);
    const bool pushes = instruction.info().timing == isa::TimingClass::kMatPush;
    if (!std::exchange(was_pushing_, pushes) && pushes) last_mxu_.reset();
    return std::exchange(last_mxu_, position);
  }

 private:
  std::optional<uint32_t> last_xlu_;
  std::optional<uint32_t> last_mxu_;
  bool was_pushing_ = false;
};

/// Each multiply, with the cycle in which it would start if the MXUs had nothing to wait for but
/// each other. In order of that cycle.
std::vector<std::pair<int64_t, uint32_t>> multipliesOf(const isa::Block& block,
                                                       const isa::Generation& chip) {
  std::vector<std::pair<int64_t, uint32_t>> multiplies;
  std::array<int64_t, isa::kMaxUnits> free_at{};
  int64_t last_latch = 0;
  for (uint32_t position = 0; position < block.instructions.size(); ++position) {
    const Instruction& instruction = block.instructions[position];
    int64_t& cycle = free_at[instruction.unit];
    if (instruction.opcode == isa::Opcode::kMatLatch)
      cycle = last_latch = std::max(cycle, last_latch);
    if (instruction.info().timing != isa::TimingClass::kMatMul) continue;
    multiplies.emplace_back(cycle, position);
    cycle += chip.mxu.multiply[instruction.format];
  }
  std::ranges::sort(multiplies);
  return multiplies;
}

std::vector<Node> buildGraph(const isa::Block& block, size_t count, const isa::Generation& chip) {
  const std::vector<Dependences> dependences = withRegisters(block, dependencesOf(block, chip));
  Interleaving interleaving;
  std::vector<Node> nodes(count);
  for (uint32_t position = 0; position < count; ++position) {
    const Instruction& instruction = block.instructions[position];
    Node& node = nodes[position];
    for (const Dependence dependence : dependences[position]) {
      node.before.push_back(dependence.on);
      if (dependence.is_operand &&
          block.instructions[dependence.on].result.kind != isa::Kind::kScalar)
        addOnce(node.operands, dependence.on);
    }
    if (isSequential(instruction)) {
      if (const auto last = interleaving.follow(instruction, position))
        node.before.push_back(*last);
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
  return nodes;
}

class Orderer {
 public:
  Orderer(const isa::Block& block, size_t count, const isa::Generation& chip)
      : instructions_(block.instructions),
        nodes_(buildGraph(block, count, chip)),
        multiplies_(multipliesOf(block, chip)) {
    for (const auto [cycle, position] : multiplies_) nodes_[position].mxu_cycle = cycle;
  }

  std::vector<uint32_t> run() {
    for (uint32_t position = 0; position < nodes_.size(); ++position) {
      const isa::Opcode opcode = instructions_[position].opcode;
      if (nodes_[position].is_needed && !isa::isStore(opcode) && opcode != isa::Opcode::kCheckLoad)
        continue;
      pull(position);
      keepMxusAbreast();
    }
    return std::move(order_);
  }

 private:
  /// A matmul that has MXUs of its own runs beside the one that feeds it, not after it.
  void keepMxusAbreast() {
    for (const int64_t reached = mxu_cycle_;
         next_multiply_ < multiplies_.size() && multiplies_[next_multiply_].first < reached;)
      pull(multiplies_[next_multiply_++].second);
  }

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

  /// Lists what `position` still needs, and then itself. Returns false if that is too much.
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
    mxu_cycle_ = std::max(mxu_cycle_, node.mxu_cycle);
    for (const uint32_t operand : node.operands) {
      if (--nodes_[operand].users_left == 1) finishIfReady(operand);
    }
    // A value without operands can be made again when it is wanted, so nothing hurries its users.
    if (node.operands.empty() && !isSequential(instructions_[position])) return;
    if (node.users_left <= kFewUsers)
      to_finish_.insert(to_finish_.end(), node.users.rbegin(), node.users.rend());
  }

  /// The one user left would end the value's life, and is worth emitting if it lacks nothing.
  void finishIfReady(uint32_t value) {
    const auto isDone = [&](uint32_t position) { return nodes_[position].done; };
    const uint32_t user = *std::ranges::find_if_not(nodes_[value].users, isDone);
    if (std::ranges::all_of(nodes_[user].before, isDone)) to_finish_.push_back(user);
  }

  const std::vector<Instruction>& instructions_;
  std::vector<Node> nodes_;
  std::vector<std::pair<int64_t, uint32_t>> multiplies_;
  size_t next_multiply_ = 0;
  int64_t mxu_cycle_ = 0;  ///< The latest of the multiplies emitted so far.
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
