#include "compiler/tile/graph.h"

#include <algorithm>

namespace tpusim::tile {
namespace {

constexpr int kWhole = Factors::kWhole;

std::vector<int> run(int first, int count) {
  std::vector<int> factors(count);
  std::iota(factors.begin(), factors.end(), first);
  return factors;
}

void tieReshape(const Shape& from, const Shape& to, Factors& factors) {
  std::ranges::fill(factors.result, kWhole);
  int64_t before_from = 1;
  for (size_t axis = 0; axis < from.size(); before_from *= from[axis++]) {
    int64_t before_to = 1;
    for (size_t other = 0; other < to.size(); before_to *= to[other++]) {
      if (before_from == before_to && from[axis] > 1 && to[other] > 1)
        factors.operands[0][axis] = factors.result[other] = other;
    }
  }
}

void tieDot(const Node& node, Factors& factors) {
  const DotForm& dot = node.dot;
  int next_free = dot.batched;
  for (const int side : {0, 1}) {
    std::vector<int>& own = factors.operands[side];
    const int free = std::ssize(own) - dot.batched - dot.contracted;
    std::array parts = {run(next_free, free), run(node.rank(), dot.contracted)};
    if (dot.contracts_first[side]) std::swap(parts[0], parts[1]);
    own = run(0, dot.batched);
    for (const std::vector<int>& part : parts) own.insert(own.end(), part.begin(), part.end());
    next_free += free;
  }
  factors.count += dot.contracted;
}

}  // namespace

Id Graph::add(Node node) {
  nodes.push_back(std::move(node));
  return nodes.size() - 1;
}

std::vector<bool> Graph::liveness() const {
  std::vector<bool> is_live(nodes.size());
  for (const Id output : outputs) is_live[output] = true;
  for (Id id = nodes.size(); id-- > 0;) {
    const Node& node = nodes[id];
    if (node.op == Op::kPallas || node.op == Op::kResult || node.fragment == kNoFragment)
      is_live[id] = true;
    for (const Id operand : node.operands) is_live[operand] = is_live[operand] || is_live[id];
  }
  return is_live;
}

Factors factorsOf(const Graph& graph, const Node& node) {
  Factors factors{.result = run(0, node.rank()), .count = node.rank()};
  for (const Id operand : node.operands)
    factors.operands.emplace_back(graph[operand].rank(), kWhole);
  const auto from = [&]() -> const Shape& { return graph[node.operands[0]].shape; };
  switch (node.op) {
    case Op::kFill: break;
    case Op::kIota: factors.result[node.number] = kWhole; break;
    case Op::kMap: std::ranges::fill(factors.operands, factors.result); break;
    case Op::kBroadcast:
      for (size_t axis = 0; axis < from().size(); ++axis) {
        if (from()[axis] == node.shape[node.axes[axis]])
          factors.operands[0][axis] = node.axes[axis];
      }
      break;
    case Op::kReshape: tieReshape(from(), node.shape, factors); break;
    case Op::kTranspose:
      for (int axis = 0; axis < node.rank(); ++axis) factors.operands[0][node.axes[axis]] = axis;
      break;
    case Op::kSlice:
    case Op::kConcat:
      for (int axis = 0; axis < node.rank(); ++axis) {
        if (from()[axis] != node.shape[axis]) factors.result[axis] = kWhole;
      }
      std::ranges::fill(factors.operands, factors.result);
      break;
    case Op::kReduce:
      for (int axis = 0, kept = 0; axis < std::ssize(from()); ++axis)
        factors.operands[0][axis] =
            std::ranges::count(node.axes, axis) > 0 ? factors.count++ : kept++;
      break;
    case Op::kDot: tieDot(node, factors); break;
    default: std::ranges::fill(factors.result, kWhole);
  }
  return factors;
}

void unsupportedAt(const isa::Site& site, const std::string& what) {
  fail(
      ErrorKind::kUnsupported,
      "tpusim does not support {} in an MPMD program yet. This is a gap in the simulator, and says "
      "nothing about a real TPU.\n  at {}\n  Write that part as a Pallas kernel, or with the "
      "operations that the manual lists.",
      what, site.location());
}

}  // namespace tpusim::tile
