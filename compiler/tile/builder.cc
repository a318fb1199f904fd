#include "compiler/tile/builder.h"

#include <algorithm>

#include "compiler/tile/functions.h"

namespace tpusim::tile {
namespace {

/// A reversal is a concatenation of single slices.
constexpr int64_t kLongestReversal = 64;

Shape pick(const Shape& values, const Shape& positions) {
  Shape picked;
  for (const int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

Shape joined(Shape a, const Shape& b, const Shape& c = {}) {
  a.insert(a.end(), b.begin(), b.end());
  a.insert(a.end(), c.begin(), c.end());
  return a;
}

Shape range(int64_t first, int64_t end) {
  Shape values(end - first);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Shape without(Shape values, const Shape& removed) {
  const auto isRemoved = [&](int64_t value) { return std::ranges::count(removed, value) > 0; };
  values.erase(std::remove_if(values.begin(), values.end(), isRemoved), values.end());
  return values;
}

/// The positions of `values`, smallest value first.
Shape sortingOrder(const Shape& values) {
  Shape order = range(0, values.size());
  std::ranges::sort(order, {}, [&](int64_t position) { return values[position]; });
  return order;
}

}  // namespace

void GraphBuilder::moveTo(int mesh, int fragment, isa::Site site) {
  mesh_ = mesh;
  fragment_ = fragment;
  site_ = std::move(site);
}

Id GraphBuilder::add(Node node) {
  node.mesh = mesh_;
  node.fragment = fragment_;
  node.site = site_;
  return graph_.add(std::move(node));
}

Id GraphBuilder::like(Id value, Op op, const Shape& shape, const Shape& axes) {
  const Node& from = graph_[value];
  if (from.op == Op::kFill) return fill(from.element, shape, from.word);
  return add(
      {.op = op, .operands = {value}, .element = from.element, .shape = shape, .axes = axes});
}

Id GraphBuilder::fill(Element element, const Shape& shape, uint32_t word) {
  return add({.op = Op::kFill, .element = element, .shape = shape, .word = word});
}

Id GraphBuilder::map(const std::string& function, std::vector<Id> operands, Element element,
                     const Shape& shape) {
  std::vector<int64_t> constants;
  for (Id& operand : operands) {
    if (graph_[operand].shape != shape) operand = broadcast(operand, {}, shape);
    const Node& node = graph_[operand];
    if (node.op == Op::kFill && !isa::isFloat(node.element.format))
      constants.push_back(isa::isSigned(node.element.format)
                              ? int64_t{static_cast<int32_t>(node.word)}
                              : node.word);
  }
  if (constants.size() == operands.size()) {
    if (const std::optional<uint32_t> word = foldIntegers(function, constants, element))
      return fill(element, shape, *word);
  }
  return add({.op = Op::kMap,
              .operands = std::move(operands),
              .element = element,
              .shape = shape,
              .text = function});
}

Id GraphBuilder::broadcast(Id value, Shape axes, const Shape& shape) {
  value = transpose(value, sortingOrder(axes));
  std::ranges::sort(axes);
  return graph_[value].shape == shape ? value : like(value, Op::kBroadcast, shape, axes);
}

Id GraphBuilder::reshape(Id value, const Shape& shape) {
  if (graph_[value].op == Op::kReshape && graph_[value].fragment == fragment_)
    value = graph_[value].operands[0];
  return graph_[value].shape == shape ? value : like(value, Op::kReshape, shape);
}

Id GraphBuilder::transpose(Id value, const Shape& permutation, bool is_last_use) {
  Node from = graph_[value];
  const Shape shape = pick(from.shape, permutation);
  Shape moved;
  std::ranges::copy_if(permutation, std::back_inserter(moved),
                       [&](int64_t axis) { return from.shape[axis] > 1; });
  if (std::ranges::is_sorted(moved)) return reshape(value, shape);
  if (from.op == Op::kTranspose && from.fragment == fragment_)
    return transpose(from.operands[0], pick(from.axes, permutation));
  if (from.op == Op::kDot && from.fragment == fragment_ && is_last_use) {
    const int64_t right = graph_[from.operands[0]].rank() - from.dot.contracted;
    const int64_t left = from.dot.batched;
    if (permutation == joined(range(0, left), range(right, from.rank()), range(left, right))) {
      std::ranges::reverse(from.operands);
      std::ranges::reverse(from.dot.contracts_first);
      from.shape = shape;
      return graph_.add(std::move(from));
    }
  }
  return like(value, Op::kTranspose, shape, permutation);
}

Id GraphBuilder::slice(Id value, const Index& start, const Shape& size) {
  return graph_[value].shape == size ? value : like(value, Op::kSlice, size, start);
}

Id GraphBuilder::sliceAlong(Id value, int axis, int64_t start, int64_t size) {
  Shape sizes = graph_[value].shape;
  Index starts(sizes.size(), 0);
  sizes[axis] = size;
  starts[axis] = start;
  return slice(value, starts, sizes);
}

Id GraphBuilder::split(Id value, int axis, int64_t minor) {
  Shape shape = graph_[value].shape;
  shape[axis] /= minor;
  shape.insert(shape.begin() + axis + 1, minor);
  return reshape(value, shape);
}

Id GraphBuilder::merge(Id value, int axis) {
  Shape shape = graph_[value].shape;
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return reshape(value, shape);
}

Id GraphBuilder::stridedSlice(Id value, const Index& start, const Shape& size,
                              const Shape& strides) {
  Shape span = size;
  for (size_t axis = 0; axis < size.size(); ++axis)
    span[axis] = (size[axis] - 1) * strides[axis] + 1;
  value = slice(value, start, span);
  for (int axis = 0; axis < std::ssize(size); ++axis) {
    if (span[axis] == size[axis]) continue;
    value = padAlong(value, fill(graph_[value].element, {}, 0), axis, 0, strides[axis] - 1);
    value = merge(sliceAlong(split(value, axis, strides[axis]), axis + 1, 0, 1), axis);
  }
  return value;
}

Id GraphBuilder::concat(std::vector<Id> values, int axis) {
  std::erase_if(values, [&](Id value) { return graph_[value].shape[axis] == 0; });
  if (values.size() == 1) return values[0];
  Node node{.op = Op::kConcat,
            .operands = values,
            .element = graph_[values[0]].element,
            .shape = graph_[values[0]].shape,
            .number = axis};
  node.shape[axis] = 0;
  for (const Id value : values) node.shape[axis] += graph_[value].shape[axis];
  return add(std::move(node));
}

Id GraphBuilder::padAlong(Id value, Id filler, int axis, int64_t low, int64_t high) {
  const auto margin = [&](int64_t size) {
    Shape shape = graph_[value].shape;
    shape[axis] = std::max<int64_t>(size, 0);
    return broadcast(filler, {}, shape);
  };
  const int64_t size = low + graph_[value].shape[axis] + high;
  return sliceAlong(concat({margin(low), value, margin(high)}, axis), axis,
                    std::max<int64_t>(-low, 0), size);
}

Id GraphBuilder::pad(Id value, Id filler, const Shape& low, const Shape& high,
                     const Shape& interior) {
  for (int axis = 0; axis < std::ssize(low); ++axis) {
    // Each element is followed by its gap, which for the last one counts towards the end.
    if (interior[axis] > 0)
      value = merge(padAlong(split(value, axis, 1), filler, axis + 1, 0, interior[axis]), axis);
    value = padAlong(value, filler, axis, low[axis], high[axis] - interior[axis]);
  }
  return value;
}

Id GraphBuilder::reverse(Id value, int axis) {
  const int64_t size = graph_[value].shape[axis];
  if (size > kLongestReversal)
    unsupportedAt(site_,
                  fmt::format("reversing an axis of more than {} elements", kLongestReversal));
  std::vector<Id> slices;
  for (int64_t position = size; position-- > 0;)
    slices.push_back(sliceAlong(value, axis, position, 1));
  return concat(slices, axis);
}

Id GraphBuilder::update(Id value, Id update, const Index& start) {
  // The update grows to the full size one axis at a time, taking its margins from `value`.
  Index origin = start;
  for (int axis = 0; axis < std::ssize(start); ++axis) {
    Shape size = graph_[update].shape;
    const int64_t end = start[axis] + size[axis];
    const auto margin = [&](int64_t from, int64_t to) {
      origin[axis] = from;
      size[axis] = to - from;
      return slice(value, origin, size);
    };
    const Id after = margin(end, graph_[value].shape[axis]);
    update = concat({margin(0, start[axis]), update, after}, axis);
  }
  return update;
}

Id GraphBuilder::reduce(const std::string& function, Id value, Id init, Shape axes) {
  const Node from = graph_[value];
  const Shape shape = pick(from.shape, without(range(0, from.rank()), axes));
  const std::optional<uint32_t> identity = identityOf(function, from.element);
  if (!identity)
    unsupportedAt(site_, fmt::format("a reduction by `{}` of {}", function, from.type().str()));
  std::ranges::sort(axes);
  const Id total = product(shape) == product(from.shape) ? reshape(value, shape)
                                                         : add({.op = Op::kReduce,
                                                                .operands = {value},
                                                                .element = from.element,
                                                                .shape = shape,
                                                                .text = function,
                                                                .axes = axes});
  if (graph_[init].op == Op::kFill && graph_[init].word == *identity) return total;
  return map(function, {init, total}, from.element, shape);
}

bool GraphBuilder::arrange(DotSide& side, Shape& result_shape) {
  Shape free = without(range(0, graph_[side.value].rank()), joined(side.batched, side.contracted));
  result_shape = joined(result_shape, pick(graph_[side.value].shape, free));
  // The MXU takes either order, so a transpose that gives one is as good as none.
  const Node from = graph_[side.value];
  const bool is_transposed = from.op == Op::kTranspose && from.fragment == fragment_;
  for (const bool looks_through : {is_transposed, false}) {
    for (const bool contracts_first : {false, true}) {
      const Shape order = contracts_first ? joined(side.batched, side.contracted, free)
                                          : joined(side.batched, free, side.contracted);
      if (!std::ranges::is_sorted(looks_through ? pick(from.axes, order) : order)) continue;
      if (looks_through) side.value = from.operands[0];
      return contracts_first;
    }
  }
  // Leaving the last axis in place makes for the cheaper transpose.
  const int64_t last = is_transposed ? sortingOrder(from.axes).back() : from.rank() - 1;
  const bool contracts_first = std::ranges::count(free, last) > 0;
  side.value = transpose(side.value, contracts_first ? joined(side.batched, side.contracted, free)
                                                     : joined(side.batched, free, side.contracted));
  return contracts_first;
}

Id GraphBuilder::dot(DotSide lhs, DotSide rhs, Element element, const std::string& precision) {
  const Shape order = sortingOrder(lhs.contracted);
  lhs.contracted = pick(lhs.contracted, order);
  rhs.contracted = pick(rhs.contracted, order);
  Shape shape = pick(graph_[lhs.value].shape, lhs.batched);
  const DotForm form{static_cast<int>(lhs.batched.size()),
                     static_cast<int>(order.size()),
                     {arrange(lhs, shape), arrange(rhs, shape)},
                     precision};
  return add({.op = Op::kDot,
              .operands = {lhs.value, rhs.value},
              .element = element,
              .shape = shape,
              .dot = form});
}

}  // namespace tpusim::tile
