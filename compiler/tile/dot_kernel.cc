// A dot as a batch of blocked matmuls, which sum over the depth in a scratch buffer.
#include "compiler/tile/functions.h"
#include "compiler/tile/kernels.h"

namespace tpusim::tile {
namespace {

enum DotAxis : uint8_t { kBatch, kRows, kColumns, kDepth };

/// At these sizes a step's arithmetic outlasts its copies on every generation.
constexpr std::array<int64_t, 4> kLargestBlock = {1, 512, 1024, 512};
/// Small matrices share a step until it holds about this many elements.
constexpr int64_t kBatchedElements = 1 << 17;
constexpr int64_t kMostBatched = 16;

std::vector<Axis> axesOf(const Graph& graph, const Node& node) {
  std::vector<Axis> axes(4);
  const Factors factors = factorsOf(graph, node);
  const Shape& lhs = graph[node.operands[0]].shape;
  for (size_t axis = 0; axis < lhs.size(); ++axis) {
    const int factor = factors.operands[0][axis];
    axes[factor < node.dot.batched ? kBatch
         : factor < node.rank()    ? kRows
                                   : kDepth]
        .size *= lhs[axis];
  }
  axes[kColumns].size = product(node.shape) / axes[kBatch].size / axes[kRows].size;
  axes[kDepth].is_reduced = true;
  return axes;
}

void chooseDotBlocks(std::vector<Axis>& axes, const std::array<isa::Format, 3>& formats,
                     const isa::Generation& chip) {
  const auto area = [&](DotAxis a, DotAxis b) {
    return roundUp(axes[a].block, isa::kLanes) * roundUp(axes[b].block, isa::kLanes);
  };
  const auto bytes = [&] {
    return (area(kRows, kDepth) * isa::bitsOf(formats[0]) +
            area(kDepth, kColumns) * isa::bitsOf(formats[1]) +
            area(kRows, kColumns) * (isa::bitsOf(formats[2]) + 16)) /
           4;
  };
  for (const DotAxis axis : {kRows, kColumns, kDepth}) {
    axes[axis].unit = isa::kLanes;
    axes[axis].fit(kLargestBlock[axis]);
  }
  for (const DotAxis axis : {kColumns, kDepth, kRows, kColumns, kDepth, kRows, kColumns}) {
    if (bytes() > bufferBudget(chip)) axes[axis].fit(axes[axis].block / 2);
  }
  const int64_t largest =
      std::max({area(kRows, kDepth), area(kDepth, kColumns), area(kRows, kColumns)});
  axes[kBatch].fit(std::min(kMostBatched, kBatchedElements / largest));
}

}  // namespace

KernelSource dotKernel(const Graph& graph, Id id, const isa::Generation& chip) {
  const Node& node = graph[id];
  const std::array<Element, 2> elements = {graph[node.operands[0]].element,
                                           graph[node.operands[1]].element};
  for (const Element element : {elements[0], elements[1], node.element}) {
    if (element.is_bool || isa::isFloat(element.format) != isa::isFloat(node.element.format) ||
        (!isa::isFloat(element.format) && !isa::isSigned(element.format)))
      unsupportedAt(node.site,
                    "a dot of booleans, of unsigned integers, or of both integers and floats");
  }
  std::vector<Axis> axes = axesOf(graph, node);
  chooseDotBlocks(axes, {elements[0].format, elements[1].format, node.element.format}, chip);
  MosaicText text(axes);
  const auto window = [&](Element element, DotAxis major, DotAxis minor, bool is_swapped) {
    if (is_swapped) std::swap(major, minor);
    return Window{element.format,
                  {axes[kBatch].size, axes[major].size, axes[minor].size},
                  {kBatch, major, minor}};
  };
  const std::array<bool, 2>& is_depth_first = node.dot.contracts_first;
  const std::array<Value, 2> inputs = {
      text.input(window(elements[0], kRows, kDepth, is_depth_first[0])),
      text.input(window(elements[1], kColumns, kDepth, is_depth_first[1]))};
  const Value output = text.output(window(node.element, kRows, kColumns, false));
  const std::string wide = wideNameOf(node.element);
  const Value sums = text.accumulates() ? text.scratch(output.shape, wide) : Value();
  if (text.accumulates())
    text.onFirstStep([&] { text.store(sums, text.constant(sums.shape, wide, 0)); });

  const std::array<int, 2> depth = {is_depth_first[0] ? 0 : 1, is_depth_first[1] ? 0 : 1};
  for (int64_t layer = 0; layer < axes[kBatch].block; ++layer) {
    std::array<Value, 2> sides;
    for (const int side : {0, 1}) {
      sides[side] = text.load(inputs[side], layer);
      if (axes[kDepth].overhangs())
        sides[side] = narrow(
            text, text.mask(widen(text, sides[side], elements[side]), kDepth, depth[side], 0),
            elements[side]);
    }
    const Value start = text.accumulates()
                            ? text.load(sums, layer)
                            : text.constant({axes[kRows].block, axes[kColumns].block}, wide, 0);
    const Value total =
        text.emit(start.shape, wide,
                  fmt::format("tpu.matmul {0}, {1}, {2} {{precision = "
                              "#tpu.contract_precision<{3}>, dimension_numbers = "
                              "#tpu.dot_dimension_numbers<[{4}], [{5}], [{6}], [{7}], [0, {6}, 1, "
                              "{7}], [], []>}} : {8}, {9}, {10} -> {10}",
                              sides[0].name, sides[1].name, start.name, node.dot.precision,
                              depth[0], depth[1], 1 - depth[0], 1 - depth[1], sides[0].type(),
                              sides[1].type(), start.type()));
    text.accumulates() ? text.store(sums, total, layer)
                       : text.store(output, narrow(text, total, node.element), layer);
  }
  if (text.accumulates())
    text.onLastStep([&] { text.store(output, narrow(text, text.load(sums), node.element)); });
  return {"dot", text.finish("dot"), node.operands, {id}};
}

}  // namespace tpusim::tile
