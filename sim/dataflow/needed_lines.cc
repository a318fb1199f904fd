#include "sim/dataflow/needed_lines.h"

#include <algorithm>
#include <ranges>

#include "sim/semantics/compute.h"

namespace tpusim::sim::dataflow {
namespace {

using Kind = Node::Kind;

/// Adds lines of a value to those that are needed of its node.
void need(Graph& graph, Value value, LineRange lines) {
  Node& node = graph.nodes[value.node];
  if (lines.empty() || node.kind == Kind::kArea) return;
  const LineRange own{value.line + lines.first, value.line + lines.end};
  node.needed = node.needed.empty() ? own
                                    : LineRange{std::min(node.needed.first, own.first),
                                                std::max(node.needed.end, own.end)};
}

/// The lines that a node needs of one of its inputs.
LineRange neededOfInput(const Node& node, int input, int sublanes) {
  if (node.kind == Kind::kStore) return node.needed;
  if (node.kind == Kind::kGather)
    return {0, input >= node.needed.first && input < node.needed.end ? 1 : 0};
  if (node.kind != Kind::kCompute) return {0, sublanes};
  if (isElementwise(*node.instruction)) return node.needed;
  const isa::Opcode opcode = node.instruction->opcode;
  if (opcode != isa::Opcode::kVPack && opcode != isa::Opcode::kMPack) return {0, sublanes};
  // Each sublane of a pack holds two of its inputs', which are counted through both inputs.
  return {std::max(2 * node.needed.first - input * sublanes, 0),
          std::min(2 * node.needed.end - input * sublanes, sublanes)};
}

}  // namespace

void findNeededLines(Graph& graph, int sublanes) {
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (node.kind == Kind::kStore) node.needed = {0, node.lines};
    for (int input = 0; !node.needed.empty() && input < std::ssize(node.inputs); ++input)
      need(graph, node.inputs[input], neededOfInput(node, input, sublanes));
  }
}

}  // namespace tpusim::sim::dataflow
