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

using Multiply = std::function<Value(const Value& lhs, const Value& rhs, const Value& onto)>;

/// Signed bytes, the lowest first, that add up to the integer in base 256.
std::vector<Value> bytesOf(MosaicText& text, const Value& stored, Element element) {
  if (element.format == isa::Format::kS8) return {stored};
  const int bits = isa::bitsOf(element.format);
  // A negative byte borrows from the next, so 16 bits can need three.
  const int count = bits < 8 ? 1 : std::min(4, bits / 8 + 1);
  std::vector<Value> bytes;
  Value rest = widen(text, stored, element);
  for (int i = 0; i < count; ++i) {
    bytes.push_back(text.cast("arith.trunci", rest, rest.shape, "i8"));
    rest = text.apply("arith.addi", {rest, text.constant(rest.shape, "i32", 128)});
    rest = text.apply("arith.shrsi", {rest, text.constant(rest.shape, "i32", 8)});
  }
  return bytes;
}

/// For integers that the MXU lacks. A block's sums of bytes are exact even in f32, so the whole is
/// exact, and wraps at 32 bits. How XLA does it is not known.
Value multiplyByBytes(MosaicText& text, const std::array<Value, 2>& sides,
                      const std::array<Element, 2>& elements, Value total,
                      const Multiply& multiply) {
  const std::vector<Value> lhs = bytesOf(text, sides[0], elements[0]);
  const std::vector<Value> rhs = bytesOf(text, sides[1], elements[1]);
  for (size_t i = 0; i < lhs.size(); ++i) {
    for (size_t j = 0; j < rhs.size() && i + j < 4; ++j) {
      Value part = multiply(lhs[i], rhs[j], text.constant(total.shape, "i32", 0));
      part = text.apply("arith.shli", {part, text.constant(total.shape, "i32", 8 * (i + j))});
      total = text.apply("arith.addi", {total, part});
    }
  }
  return total;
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
    const Multiply multiply = [&](const Value& lhs, const Value& rhs, const Value& onto) {
      return text.emit(
          onto.shape, wide,
          fmt::format("tpu.matmul {0}, {1}, {2} {{precision = "
                      "#tpu.contract_precision<{3}>, dimension_numbers = "
                      "#tpu.dot_dimension_numbers<[{4}], [{5}], [{6}], [{7}], [0, {6}, 1, "
                      "{7}], [], []>}} : {8}, {9}, {10} -> {10}",
                      lhs.name, rhs.name, onto.name, node.dot.precision, depth[0], depth[1],
                      1 - depth[0], 1 - depth[1], lhs.type(), rhs.type(), onto.type()));
    };
    const bool is_direct = isa::isFloat(node.element.format) ||
                           chip.mxu.native.contains({elements[0].format, elements[1].format});
    const Value total = is_direct ? multiply(sides[0], sides[1], start)
                                  : multiplyByBytes(text, sides, elements, start, multiply);
    text.accumulates() ? text.store(sums, total, layer)
                       : text.store(output, narrow(text, total, node.element), layer);
  }
  if (text.accumulates())
    text.onLastStep([&] { text.store(output, narrow(text, text.load(sums), node.element)); });
  return {"dot", text.finish("dot"), node.operands, {id}};
}

}  // namespace tpusim::tile
