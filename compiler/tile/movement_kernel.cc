// Transposes, slices and concatenations. The kernel's axes are the result's. An axis that is cut or
// joined is held whole, unless a slice can reach its part by moving the window.
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/tile/kernels.h"
#include "compiler/tile/mosaic_text.h"

namespace tpusim::tile {
namespace {

class MovementKernel {
 public:
  MovementKernel(const Graph& graph, const Node& node, const isa::Generation& chip)
      : node_(node), added_(std::max(2 - node.rank(), 0)), axes_(added_) {
    const Factors factors = factorsOf(graph, node);
    for (const int64_t size : node.shape) axes_.push_back({size});
    for (size_t i = 0; i < node.operands.size(); ++i)
      inputs_.push_back(windowOf(graph[node.operands[i]], factors.operands[i]));
    output_ = windowOf(node, factors.result);

    const int64_t rows = tileRows(node.element.format, chip);
    for (const Window* window : {&inputs_[0], &output_}) {
      for (const auto& [back, unit] : {std::pair<int, int64_t>(1, isa::kLanes), {2, rows}}) {
        const size_t position = axes_.size() - back;
        Axis& axis =
            axes_[window->axes[position] == Window::kFixed ? position : window->axes[position]];
        axis.unit = std::max(axis.unit, unit);
      }
    }
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (axis < added_ || output_.axes[axis] != Window::kFixed) continue;
      if (!shift(axis))
        axes_[axis].unit =
            roundUp(std::max(axes_[axis].size, inputs_[0].shape[axis]), axes_[axis].unit);
    }
    // Each piece of a concatenation is padded to whole tiles.
    chooseBlocks(axes_, 6 + 2 * static_cast<int>(inputs_.size()), chip);
  }

  std::string write(const std::string& name) const {
    MosaicText text(axes_);
    std::vector<Value> values;
    std::vector<std::string> names;
    std::vector<std::string> types;
    for (const Window& window : inputs_) {
      values.push_back(text.load(text.input(window)));
      names.push_back(values.back().name);
      types.push_back(values.back().type());
    }
    const Value output = text.output(output_);
    std::string operation;
    if (node_.op == Op::kTranspose) {
      operation = fmt::format("tpu.transpose {}, [{}] : {} -> {}", names[0],
                              fmt::join(node_.axes, ", "), types[0], output.type());
    } else if (node_.op == Op::kConcat) {
      operation = fmt::format("tpu.concatenate {} in {} : {} -> {}", fmt::join(names, ", "),
                              added_ + node_.number, fmt::join(types, ", "), output.type());
    } else {
      Index start(axes_.size(), 0);
      for (size_t axis = added_; axis < start.size(); ++axis) {
        if (inputs_[0].axes[axis] == Window::kFixed) start[axis] = node_.axes[axis - added_];
      }
      operation = fmt::format(
          "vector.extract_strided_slice {} {{offsets = [{}], sizes = [{}], strides = [{}]}} : {} "
          "to {}",
          names[0], fmt::join(start, ", "), fmt::join(output.shape, ", "),
          fmt::join(Shape(start.size(), 1), ", "), types[0], output.type());
    }
    text.store(output, text.emit(output.shape, output.element, operation));
    return text.finish(name);
  }

 private:
  Window windowOf(const Node& node, const std::vector<int>& factors) const {
    Window window{node.element.format, Shape(added_, 1), std::vector<int>(added_, Window::kFixed)};
    window.shape.insert(window.shape.end(), node.shape.begin(), node.shape.end());
    for (const int factor : factors)
      window.axes.push_back(factor == Factors::kWhole ? Window::kFixed : factor + added_);
    return window;
  }

  /// Makes a slice copy only its part of an axis, if that is made of whole tiles.
  bool shift(size_t axis) {
    if (node_.op != Op::kSlice) return false;
    const int64_t start = node_.axes[axis - added_];
    if (start % axes_[axis].unit != 0 || axes_[axis].size % axes_[axis].unit != 0) return false;
    inputs_[0].offset.resize(axes_.size(), 0);
    inputs_[0].offset[axis] = start;
    inputs_[0].axes[axis] = output_.axes[axis] = axis;
    return true;
  }

  const Node& node_;
  /// Leading axes of size 1, which give every vector two.
  size_t added_;
  std::vector<Axis> axes_;
  std::vector<Window> inputs_;
  Window output_;
};

}  // namespace

KernelSource movementKernel(const Graph& graph, Id id, const isa::Generation& chip) {
  const Node& node = graph[id];
  const std::string name = node.op == Op::kTranspose ? "transpose"
                           : node.op == Op::kSlice   ? "slice"
                                                     : "concatenate";
  return {name, MovementKernel(graph, node, chip).write(name), node.operands, {id}};
}

}  // namespace tpusim::tile
