// Elementwise kernels and reductions. The kernel's axes are those of the elementwise work, without
// any of size 1. Every array is seen with just those axes, of size 1 where it is broadcast or
// reduced.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "compiler/tile/functions.h"
#include "compiler/tile/kernels.h"

namespace tpusim::tile {
namespace {

/// For each axis of a node, the kernel's axis that it runs along, or `Window::kFixed`.
using AxisMap = std::vector<int>;

/// A node as the kernel sees it. A node that is broadcast in two ways is two terms.
struct Term {
  Id id;
  AxisMap axes;
  bool is_loaded;
  std::vector<size_t> operands;
};

class LoopKernel {
 public:
  LoopKernel(const Graph& graph, const Fusion& fusion, Id root)
      : graph_(graph),
        fusion_(fusion),
        root_(root),
        node_(graph[root]),
        is_reduction_(node_.op == Op::kReduce) {
    const Id top = is_reduction_ || node_.op == Op::kReshape ? node_.operands[0] : root;
    const Shape& shape = graph[top].shape;
    const auto isReduced = [&](int axis) {
      return is_reduction_ && std::ranges::count(node_.axes, axis) > 0;
    };
    // A vector needs two axes, and the result of a reduction one.
    int kept = 0;
    for (int axis = 0; axis < std::ssize(shape); ++axis)
      kept += shape[axis] > 1 && !isReduced(axis) ? 1 : 0;
    const int real = std::ranges::count_if(shape, [](int64_t size) { return size > 1; });
    axes_.resize(std::max(2 - real, kept == 0 ? 1 : 0));
    AxisMap map(shape.size(), Window::kFixed);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 1) continue;
      map[axis] = axes_.size();
      axes_.push_back({.size = shape[axis], .is_reduced = isReduced(axis)});
    }
    termOf(top, map);
  }

  KernelSource write(const isa::Generation& chip) {
    int buffers = 4;
    int64_t rows = tileRows(node_.element.format, chip);
    for (const Term& term : terms_) {
      if (!term.is_loaded && !isResult(term)) continue;
      buffers += 2;
      rows = std::max(rows, tileRows(graph_[term.id].element.format, chip));
    }
    axes_.back().unit = isa::kLanes;
    axes_.end()[-2].unit = rows;
    chooseBlocks(axes_, buffers, chip);
    for (const Axis& axis : axes_) block_.push_back(axis.block);

    MosaicText text(axes_);
    KernelSource source{.name = name()};
    std::vector<Value> values;
    for (const Term& term : terms_) {
      values.push_back(compute(text, term, values));
      if (term.is_loaded) source.operands.push_back(term.id);
      if (!isResult(term)) continue;
      const Element element = graph_[term.id].element;
      text.store(text.output(windowOf(element, term.axes)), narrow(text, values.back(), element));
      source.results.push_back(node_.op == Op::kReshape ? root_ : term.id);
    }
    if (is_reduction_) {
      reduce(text, values.back());
      source.results = {root_};
    }
    source.text = text.finish(source.name);
    return source;
  }

 private:
  size_t termOf(Id id, const AxisMap& axes) {
    if (const auto found = known_.find({id, axes}); found != known_.end()) return found->second;
    const Node& node = graph_[id];
    const bool is_computed = node_.op != Op::kReshape &&
                             (fusion_.roots[id] == root_ || isRedoneIn(node, node_.fragment));
    Term term{id, axes, !is_computed};
    if (is_computed) {
      const Factors factors = factorsOf(graph_, node);
      for (size_t i = 0; i < node.operands.size(); ++i) {
        AxisMap theirs;
        for (const int factor : factors.operands[i])
          theirs.push_back(factor == Factors::kWhole ? Window::kFixed : axes[factor]);
        term.operands.push_back(termOf(node.operands[i], theirs));
      }
    }
    terms_.push_back(std::move(term));
    return known_[{id, axes}] = terms_.size() - 1;
  }

  bool isResult(const Term& term) const {
    return node_.op == Op::kReshape ||
           (!term.is_loaded && fusion_.roots[term.id] == root_ && fusion_.is_stored[term.id]);
  }

  std::string name() const {
    std::vector<std::string> parts;
    if (is_reduction_) parts.push_back("reduce_" + node_.text);
    for (auto term = terms_.rbegin(); term != terms_.rend() && parts.size() < 3; ++term) {
      const Node& node = graph_[term->id];
      if (node.op == Op::kMap && !term->is_loaded && std::ranges::count(parts, node.text) == 0)
        parts.push_back(node.text);
    }
    if (!parts.empty()) return fmt::to_string(fmt::join(parts, "_"));
    return node_.op == Op::kReshape ? "reshape" : node_.op == Op::kIota ? "iota" : "broadcast";
  }

  Window windowOf(Element element, const AxisMap& map) const {
    Window window{element.format, Shape(axes_.size(), 1), AxisMap(axes_.size(), Window::kFixed)};
    for (const int axis : map) {
      if (axis == Window::kFixed) continue;
      window.shape[axis] = axes_[axis].size;
      window.axes[axis] = axis;
    }
    return window;
  }

  Value compute(MosaicText& text, const Term& term, const std::vector<Value>& values) const {
    const Node& node = graph_[term.id];
    if (term.is_loaded) {
      const Value stored = text.load(text.input(windowOf(node.element, term.axes)));
      if (node.element.is_bool) return widen(text, text.broadcast(stored, block_), node.element);
      return text.broadcast(widen(text, stored, node.element), block_);
    }
    if (node.op == Op::kFill) return text.constant(block_, wideNameOf(node.element), node.word);
    if (node.op == Op::kIota) {
      const int axis = term.axes[node.number];
      const Value count = axis == Window::kFixed ? text.constant(block_, "i32", 0)
                                                 : text.positions(axis, block_, axis);
      return applyFunction(text, {.element = node.element, .text = "convert"}, {count},
                           {isa::Format::kS32});
    }
    std::vector<Value> operands;
    std::ranges::transform(term.operands, std::back_inserter(operands),
                           [&](size_t each) { return values[each]; });
    if (node.op == Op::kBroadcast) return operands[0];
    return applyFunction(text, node, operands, graph_[node.operands.back()].element);
  }

  void reduce(MosaicText& text, Value value) const {
    const Element element = node_.element;
    const uint32_t identity = *identityOf(node_.text, element);
    if (element.is_bool) value = narrow(text, value, element);
    AxisMap kept;
    std::vector<int> reduced;
    Shape rest;
    for (int axis = 0; axis < std::ssize(axes_); ++axis) {
      (axes_[axis].is_reduced ? reduced : kept).push_back(axis);
      if (axes_[axis].is_reduced) value = text.mask(value, axis, axis, identity);
      if (!axes_[axis].is_reduced) rest.push_back(block_[axis]);
    }
    const Value output = text.output(windowOf(element, kept));
    const Value start = text.constant(rest, value.element, identity);
    if (!reduced.empty()) {
      value = text.emit(rest, value.element,
                        fmt::format("vector.multi_reduction <{}>, {}, {} [{}] : {} to {}",
                                    reductionKindOf(node_.text, element), value.name, start.name,
                                    fmt::join(reduced, ", "), value.type(), start.type()));
    }
    value = text.reshape(value, output.shape);
    const auto finish = [&](const Value& total) {
      text.store(output, element.is_bool ? total : narrow(text, total, element));
    };
    if (!text.accumulates()) return finish(value);

    const Value running = text.scratch(output.shape, value.element);
    text.onFirstStep(
        [&] { text.store(running, text.constant(output.shape, value.element, identity)); });
    Node combiner = node_;
    if (element.is_bool)
      combiner = {.element = {element.format}, .text = identity == 0 ? "maximum" : "minimum"};
    text.store(running,
               applyFunction(text, combiner, {text.load(running), value}, combiner.element));
    text.onLastStep([&] { finish(text.load(running)); });
  }

  const Graph& graph_;
  const Fusion& fusion_;
  Id root_;
  const Node& node_;
  bool is_reduction_;
  std::vector<Axis> axes_;
  Shape block_;
  /// Operands come first.
  std::vector<Term> terms_;
  std::map<std::pair<Id, AxisMap>, size_t> known_;
};

}  // namespace

KernelSource loopKernel(const Graph& graph, const Fusion& fusion, Id root,
                        const isa::Generation& chip) {
  return LoopKernel(graph, fusion, root).write(chip);
}

}  // namespace tpusim::tile
