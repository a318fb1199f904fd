#include "compiler/tile/fusion.h"

namespace tpusim::tile {
namespace {

/// Longer chains only spill and compile slowly, and each result takes two buffers of VMEM.
constexpr int kMostOperations = 48;
constexpr int kMostResults = 6;

constexpr Id kNobody = SIZE_MAX;

/// What is known of a node's users. Kernels are named by their roots.
struct Demand {
  Id first = kNobody;
  /// The first kernel uses it only element by element.
  bool is_direct = true;
  bool has_several = false;
  /// Something that cannot redo it uses it.
  bool needs_array = false;

  void add(Id kernel, bool direct) {
    has_several |= first != kNobody && kernel != first;
    if (kernel <= first) is_direct = direct && (kernel < first || is_direct);
    first = std::min(first, kernel);
  }
};

struct Load {
  int operations = 1;
  int results = 1;
};

}  // namespace

bool isRedoneIn(const Node& node, int fragment) {
  return node.op == Op::kFill ||
         ((node.op == Op::kIota || node.op == Op::kBroadcast) && node.fragment == fragment);
}

Fusion fuse(const Graph& graph) {
  const size_t count = graph.nodes.size();
  const std::vector<bool> is_live = graph.liveness();
  Fusion fusion{std::vector<Id>(count), std::vector<bool>(count)};
  std::vector<Demand> demands(count);
  std::vector<Load> loads(count);
  for (const Id output : graph.outputs) demands[output].needs_array = true;

  for (Id id = count; id-- > 0;) {
    const Node& node = graph[id];
    const Demand& demand = demands[id];
    Id& root = fusion.roots[id] = id;
    if (!is_live[id]) continue;
    const bool is_cheap = isRedoneIn(node, node.fragment);
    fusion.is_stored[id] = !is_cheap || demand.needs_array;
    if (node.op == Op::kMap && demand.first != kNobody && demand.is_direct) {
      const Node& host = graph[demand.first];
      Load& load = loads[demand.first];
      // Only maps and reductions use a node directly, so the first's own use needs no array.
      const bool is_result = demand.has_several || demand.needs_array;
      if (host.fragment == node.fragment && load.operations < kMostOperations &&
          (!is_result || (host.op == Op::kMap && load.results < kMostResults))) {
        root = demand.first;
        fusion.is_stored[id] = is_result;
        ++load.operations;
        load.results += is_result ? 1 : 0;
      }
    }
    const bool is_direct = node.op == Op::kMap || node.op == Op::kReduce;
    for (const Id operand : node.operands) {
      Demand& theirs = demands[operand];
      theirs.add(fusion.is_stored[id] || !is_cheap ? root : demand.first, is_direct);
      if (isRedoneIn(graph[operand], graph[operand].fragment))
        theirs.needs_array |=
            !(is_direct || is_cheap) || !isRedoneIn(graph[operand], node.fragment);
    }
  }
  return fusion;
}

}  // namespace tpusim::tile
