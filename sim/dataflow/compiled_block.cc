#include "sim/dataflow/compiled_block.h"

#include <algorithm>
#include <map>

#include "sim/dataflow/needed_lines.h"
#include "sim/dataflow/partition.h"
#include "sim/semantics/compute.h"
#include "sim/simd/simd.h"

namespace tpusim::sim::dataflow {
namespace {

using Kind = Node::Kind;

constexpr size_t kLanes = isa::TensorCore::kLanes;

/// Positions in a part's order.
struct Lifetime {
  size_t last_use = 0;
  /// For a load, the first store that overwrites any of its lines.
  size_t overwritten = SIZE_MAX;
};

std::vector<Lifetime> lifetimesOf(const std::vector<Node>& nodes, std::span<const uint32_t> order) {
  std::vector<Lifetime> lifetimes(nodes.size());
  for (size_t position = 0; position < order.size(); ++position) {
    const Node& node = nodes[order[position]];
    lifetimes[order[position]].last_use = position;
    for (const Value input : node.inputs) lifetimes[input.node].last_use = position;
    for (const uint32_t reader : node.earlier_readers)
      lifetimes[reader].overwritten = std::min(lifetimes[reader].overwritten, position);
  }
  return lifetimes;
}

/// Hands out lines of a workspace. Those that were freed last are reused first, while they are
/// still in the host's cache.
class LineAllocator {
 public:
  int32_t take(int lines) {
    std::vector<int32_t>& free = free_by_size_[lines];
    if (free.empty()) return std::exchange(end_, end_ + lines);
    const int32_t first = free.back();
    free.pop_back();
    return first;
  }
  void release(int32_t first, int lines) { free_by_size_[lines].push_back(first); }
  int32_t end() const { return end_; }

 private:
  std::map<int, std::vector<int32_t>> free_by_size_;
  int32_t end_ = 0;
};

}  // namespace

CompiledBlock::CompiledBlock(Graph graph, const MxuArithmetic& mxu, int threads)
    : graph_(std::move(graph)), mxu_(mxu) {
  findNeededLines(graph_, mxu.chip().sublanes);
  for (const std::vector<uint32_t>& order : partition(graph_, threads))
    parts_.push_back(placeValues(order));
}

CompiledBlock::Part CompiledBlock::placeValues(std::span<const uint32_t> order) const {
  const std::vector<Node>& nodes = graph_.nodes;
  std::vector<Lifetime> lifetimes = lifetimesOf(nodes, order);
  std::vector<Place> places(nodes.size());
  const auto placeOf = [&](Value value) {
    const Node& node = nodes[value.node];
    if (node.kind == Kind::kArea) return Place{node.area, value.line - node.first_line};
    return Place{places[value.node].area, places[value.node].line + value.line};
  };

  Part part;
  LineAllocator allocator;
  for (size_t position = 0; position < order.size(); ++position) {
    const uint32_t number = order[position];
    const Node& node = nodes[number];
    if (node.kind == Kind::kLoad && lifetimes[number].last_use < lifetimes[number].overwritten) {
      // Its users can read the memory itself.
      places[number] = placeOf(node.inputs.front());
      continue;
    }
    places[number] = node.kind == Kind::kStore
                         ? placeOf(node.target)
                         : Place{Place::kWorkspace, allocator.take(node.lines)};
    part.steps.push_back({&node, places[number]});
    for (const Value input : node.inputs) {
      part.inputs.push_back(placeOf(input));
      size_t& last_use = lifetimes[input.node].last_use;
      if (last_use != position || part.inputs.back().area != Place::kWorkspace) continue;
      allocator.release(places[input.node].line, nodes[input.node].lines);
      last_use = SIZE_MAX;  // The node may have the same input again.
    }
  }
  part.workspace_lines = allocator.end();
  return part;
}

size_t CompiledBlock::largestWorkspaceBytes() const {
  return std::ranges::max_element(parts_, {}, &Part::workspace_lines)->workspace_lines * kLanes *
         sizeof(uint32_t);
}

void CompiledBlock::reserve(int part, Workspace& workspace) const {
  if (!workspace.mxu_scratch)
    workspace.mxu_scratch = allocateAligned<float>(mxu_.floatsOfScratch());
  const size_t lines = parts_[part].workspace_lines;
  if (lines <= workspace.lines) return;
  workspace.values = allocateAligned<uint32_t>(lines * kLanes);
  workspace.lines = lines;
}

void CompiledBlock::run(int part, const Bindings& bindings, Workspace& workspace) const {
  const auto addressOf = [&](Place place) {
    uint32_t* first =
        place.area == Place::kWorkspace ? workspace.values.get() : bindings.areas[place.area];
    return sublaneOf(first, place.line);
  };
  const Place* next_input = parts_[part].inputs.data();
  boost::container::small_vector<Vreg, 64> inputs;
  for (const auto& [node, result] : parts_[part].steps) {
    inputs.clear();
    for (size_t i = 0; i < node->inputs.size(); ++i) inputs.push_back(addressOf(*next_input++));
    execute(*node, {inputs.data(), inputs.size()}, addressOf(result), bindings,
            workspace.mxu_scratch.get());
  }
}

void CompiledBlock::execute(const Node& node, std::span<const Vreg> inputs, Vreg result,
                            const Bindings& bindings, float* mxu_scratch) const {
  const int sublanes = mxu_.chip().sublanes;
  const auto [first, end] = node.needed;
  if (node.needed.empty()) return;
  switch (node.kind) {
    case Kind::kArea: return;
    case Kind::kLoad:
    case Kind::kStore:
      return simd::copy(sublaneOf(inputs.front(), first), sublaneOf(result, first),
                        (end - first) * kLanes);
    case Kind::kGather:
      for (int sublane = first; sublane < end; ++sublane)
        simd::copy(inputs[sublane], sublaneOf(result, sublane), kLanes);
      return;
    case Kind::kCompute: {
      const LineRange lines =
          isElementwise(*node.instruction) ? node.needed : LineRange{0, sublanes};
      Inputs operands{};
      for (size_t i = 0; i < operands.size(); ++i)
        operands[i] = i < inputs.size() && inputs[i] ? sublaneOf(inputs[i], lines.first) : nullptr;
      return compute(*node.instruction, operands, bindings.scalars,
                     {sublaneOf(result, lines.first), lines.end - lines.first});
    }
    case Kind::kTranspose:
      for (int number = 0; number * sublanes < node.lines; ++number)
        transpose(inputs, number, {sublaneOf(result, number * sublanes), sublanes});
      return;
    case Kind::kWeights: {
      auto* weights = reinterpret_cast<float*>(result);
      const int strips = isa::packingOf(node.weights.format) * sublanes;
      for (size_t i = 0; i < inputs.size(); i += 2) {
        mxu_.push(*node.instruction, {inputs[i], inputs[i + 1]}, static_cast<int>(i / 2) * strips,
                  weights, mxu_scratch);
      }
      return mxu_.pad(node.weights, weights);
    }
    case Kind::kProduct: {
      std::array<Vreg, MxuArithmetic::kMostResults> results;
      for (int number = 0; number * sublanes < node.lines; ++number)
        results[number] = sublaneOf(result, number * sublanes);
      return mxu_.multiply({node.instruction->format,
                            {inputs[0], inputs[1]},
                            node.weights,
                            reinterpret_cast<const float*>(inputs[2]),
                            node.summation},
                           results.data(), mxu_scratch);
    }
  }
}

}  // namespace tpusim::sim::dataflow
