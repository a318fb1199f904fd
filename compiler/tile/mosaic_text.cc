#include "compiler/tile/mosaic_text.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace tpusim::tile {
namespace {

/// Larger blocks hide no more of a DMA's latency, and take longer to compile.
constexpr int64_t kMostBlockElements = 1 << 18;

std::string typeOf(std::string_view kind, const Shape& shape, const std::string& element) {
  return fmt::format("{}<{}x{}>", kind, fmt::join(shape, "x"), element);
}

}  // namespace

void Axis::fit(int64_t most) {
  const int64_t largest = std::max(most / unit, int64_t{1}) * unit;
  block = std::min(size, largest);
  for (int64_t smaller = block; overhangs() && smaller > largest / 2; smaller -= unit) {
    if (size % smaller == 0) block = smaller;
  }
}

int64_t tileRows(isa::Format format, const isa::Generation& chip) {
  return int64_t{chip.sublanes} * isa::packingOf(format);
}

int64_t bufferBudget(const isa::Generation& chip) { return chip.memory.scoped_vmem_bytes * 5 / 8; }

void chooseBlocks(std::vector<Axis>& axes, int buffers, const isa::Generation& chip) {
  const int64_t elements =
      std::min(kMostBlockElements, bufferBudget(chip) / (int64_t{4} * buffers));
  for (Axis& axis : axes) axis.fit(1);
  for (size_t grown = axes.size(); grown-- > 0;) {
    int64_t others = 1;
    for (size_t i = 0; i < axes.size(); ++i)
      others *= i == grown ? 1 : roundUp(axes[i].block, axes[i].unit);
    axes[grown].fit(elements / others);
  }
}

std::string Value::type(std::string_view kind) const { return typeOf(kind, shape, element); }

std::string mlirNameOf(isa::Format format) {
  switch (format) {
    case isa::Format::kF32: return "f32";
    case isa::Format::kBf16: return "bf16";
    case isa::Format::kE4m3fn: return "f8E4M3FN";
    case isa::Format::kE5m2: return "f8E5M2";
    case isa::Format::kE4m3b11fnuz: return "f8E4M3B11FNUZ";
    case isa::Format::kE2m1: return "f4E2M1FN";
    case isa::Format::kE8m0: return "f8E8M0FNU";
    default: return fmt::format("i{}", isa::bitsOf(format));
  }
}

Value MosaicText::addWindow(std::vector<std::pair<Window, Value>>& list, Window window,
                            std::string_view prefix) {
  Value reference{fmt::format("%{}{}", prefix, list.size()), window.shape,
                  mlirNameOf(window.format)};
  for (size_t axis = 0; axis < window.shape.size(); ++axis) {
    if (window.axes[axis] != Window::kFixed) reference.shape[axis] = axes_[window.axes[axis]].block;
  }
  list.emplace_back(std::move(window), reference);
  return reference;
}

Value MosaicText::input(Window window) { return addWindow(inputs_, std::move(window), "in"); }
Value MosaicText::output(Window window) { return addWindow(outputs_, std::move(window), "out"); }

Value MosaicText::scratch(const Shape& shape, const std::string& element) {
  return scratch_.emplace_back(Value{fmt::format("%scratch{}", scratch_.size()), shape, element});
}

std::string MosaicText::scalar(const std::string& text) {
  body_ += fmt::format("  %{} = {}\n", values_, text);
  return fmt::format("%{}", values_++);
}

Value MosaicText::emit(const Shape& shape, const std::string& element, const std::string& text) {
  return {scalar(text), shape, element};
}

Value MosaicText::apply(std::string_view operation, const std::vector<Value>& operands) {
  std::vector<std::string> names;
  std::ranges::transform(operands, std::back_inserter(names), &Value::name);
  const Value& last = operands.back();
  return emit(last.shape, last.element,
              fmt::format("{} {} : {}", operation, fmt::join(names, ", "), last.type()));
}

Value MosaicText::cast(std::string_view operation, const Value& value, const Shape& shape,
                       const std::string& element) {
  if (shape == value.shape && element == value.element) return value;
  return emit(shape, element,
              fmt::format("{} {} : {} to {}", operation, value.name, value.type(),
                          typeOf("vector", shape, element)));
}

Value MosaicText::constant(const Shape& shape, const std::string& element, uint32_t word) {
  const std::string literal =
      element == "i1" ? (word != 0 ? "true" : "false") : fmt::format("{:#x}", word);
  return emit(
      shape, element,
      fmt::format("arith.constant dense<{}> : {}", literal, typeOf("vector", shape, element)));
}

Value MosaicText::compare(std::string_view predicate, const Value& a, const Value& b) {
  return emit(a.shape, "i1",
              fmt::format("arith.cmp{} {}, {}, {} : {}", a.element[0], predicate, a.name, b.name,
                          a.type()));
}

Value MosaicText::select(const Value& condition, const Value& a, const Value& b) {
  return emit(a.shape, a.element,
              fmt::format("arith.select {}, {}, {} : {}, {}", condition.name, a.name, b.name,
                          condition.type(), a.type()));
}

Value MosaicText::broadcast(const Value& value, const Shape& shape) {
  return cast("vector.broadcast", value, shape, value.element);
}
Value MosaicText::reshape(const Value& value, const Shape& shape) {
  return cast("vector.shape_cast", value, shape, value.element);
}

std::string MosaicText::indicesOf(const Value& reference, std::optional<int64_t> layer) {
  std::vector<std::string> indices(reference.shape.size(), "%zero");
  if (layer) indices[0] = scalar(fmt::format("arith.constant {} : index", *layer));
  return fmt::format("{}[{}] : {}", reference.name, fmt::join(indices, ", "),
                     reference.type("memref"));
}

Value MosaicText::load(const Value& reference, std::optional<int64_t> layer) {
  Value part = reference;
  if (layer) part.shape[0] = 1;
  const Value loaded =
      emit(part.shape, part.element,
           fmt::format("vector.load {}, {}", indicesOf(reference, layer), part.type()));
  return layer ? reshape(loaded, Shape(part.shape.begin() + 1, part.shape.end())) : loaded;
}

void MosaicText::store(const Value& reference, const Value& value, std::optional<int64_t> layer) {
  Shape shape = reference.shape;
  if (layer) shape[0] = 1;
  const Value stored = reshape(value, shape);
  const std::string place = indicesOf(reference, layer);
  body_ += fmt::format("  vector.store {}, {}, {}\n", stored.name, place, stored.type());
}

Value MosaicText::positions(int axis, const Shape& shape, int along) {
  Value within = emit(shape, "i32",
                      fmt::format("tpu.iota {{dimensions = array<i32: {}>}} : {}", along,
                                  typeOf("vector", shape, "i32")));
  if (axes_[axis].steps() == 1) return within;
  const std::string block = scalar(fmt::format("arith.constant {} : i32", axes_[axis].block));
  const std::string start = scalar(fmt::format("arith.muli %i{}, {} : i32", axis, block));
  return apply(
      "arith.addi",
      {within,
       emit(shape, "i32", fmt::format("vector.broadcast {} : i32 to {}", start, within.type()))});
}

Value MosaicText::mask(const Value& value, int axis, int along, uint32_t word) {
  if (!axes_[axis].overhangs()) return value;
  const Value position = positions(axis, value.shape, along);
  const Value is_inside = compare("slt", position, constant(value.shape, "i32", axes_[axis].size));
  return select(is_inside, value, constant(value.shape, value.element, word));
}

bool MosaicText::accumulates() const {
  return std::ranges::any_of(axes_,
                             [](const Axis& axis) { return axis.is_reduced && axis.steps() > 1; });
}

void MosaicText::onStep(bool is_last, const std::function<void()>& body) {
  std::string condition;
  for (const int axis : grid()) {
    if (!axes_[axis].is_reduced) continue;
    const std::string step =
        scalar(fmt::format("arith.constant {} : i32", is_last ? axes_[axis].steps() - 1 : 0));
    const std::string here = scalar(fmt::format("arith.cmpi eq, %i{}, {} : i32", axis, step));
    condition =
        condition.empty() ? here : scalar(fmt::format("arith.andi {}, {} : i1", condition, here));
  }
  body_ += fmt::format("  scf.if {} {{\n", condition);
  body();
  body_ += "  }\n";
}

std::vector<int> MosaicText::grid() const {
  std::vector<int> grid;
  for (const bool is_reduced : {false, true}) {
    for (int axis = 0; axis < std::ssize(axes_); ++axis) {
      if (axes_[axis].steps() > 1 && axes_[axis].is_reduced == is_reduced) grid.push_back(axis);
    }
  }
  return grid;
}

/// Counts blocks or, if the window has an offset, elements.
std::string MosaicText::indexMap(const Window& window, const std::string& name,
                                 const std::string& arguments) const {
  std::string body;
  std::vector<std::string> results;
  for (size_t i = 0; i < window.axes.size(); ++i) {
    const int axis = window.axes[i];
    const bool moves = axis != Window::kFixed && axes_[axis].steps() > 1;
    body += fmt::format("  %at{} = arith.constant {} : i32\n", i,
                        window.offset.empty() ? 0 : window.offset[i]);
    if (moves) {
      body += fmt::format(
          "  %size{0} = arith.constant {1} : i32\n  %gone{0} = arith.muli %i{2}, %size{0} : i32\n"
          "  %to{0} = arith.addi %at{0}, %gone{0} : i32\n",
          i, window.offset.empty() ? 1 : axes_[axis].block, axis);
    }
    results.push_back(fmt::format("%{}{}", moves ? "to" : "at", i));
  }
  const std::string types =
      fmt::to_string(fmt::join(std::vector<std::string>(results.size(), "i32"), ", "));
  return fmt::format("func.func @{}({}) -> ({}) {{\n{}  return {} : {}\n}}\n", name, arguments,
                     types, body, fmt::join(results, ", "), types);
}

std::string MosaicText::finish(const std::string& name) const {
  std::vector<std::string> arguments;
  std::vector<std::string> semantics;
  Shape bounds;
  for (const int axis : grid()) {
    arguments.push_back(fmt::format("%i{}: i32", axis));
    semantics.push_back(fmt::format("#tpu.dimension_semantics<{}>",
                                    axes_[axis].is_reduced ? "arbitrary" : "parallel"));
    bounds.push_back(axes_[axis].steps());
  }
  const std::string indices = fmt::to_string(fmt::join(arguments, ", "));

  std::string maps;
  std::vector<std::string> windows;
  std::array<std::vector<std::string>, 2> arrays;
  for (const auto* list : {&inputs_, &outputs_}) {
    for (const auto& [window, reference] : *list) {
      const std::string map = reference.name.substr(1) + "_at";
      const std::string kind = fmt::format(", window_kind = #tpu.element_window<[{0}], [{0}]>",
                                           fmt::join(Shape(window.shape.size(), 0), ", "));
      maps += indexMap(window, map, indices);
      windows.push_back(
          fmt::format("{{transform_indices = @{}{}}}", map, window.offset.empty() ? "" : kind));
      arguments.push_back(fmt::format("{}: {}", reference.name, reference.type("memref")));
      arrays[list == &inputs_ ? 0 : 1].push_back(typeOf("tensor", window.shape, reference.element));
    }
  }
  for (const Value& reference : scratch_)
    arguments.push_back(fmt::format("{}: {}", reference.name, reference.type("memref")));

  std::vector<std::string> parameters;
  std::vector<std::string> operands;
  std::vector<std::string> results;
  for (const std::string& type : arrays[0]) {
    operands.push_back(fmt::format("%x{}", operands.size()));
    parameters.push_back(operands.back() + ": " + type);
  }
  while (results.size() < arrays[1].size()) results.push_back(fmt::format("%y{}", results.size()));
  const std::string grid_attributes =
      bounds.empty() ? ""
                     : fmt::format("iteration_bounds = array<i64: {}>, dimension_semantics = [{}],",
                                   fmt::join(bounds, ", "), fmt::join(semantics, ", "));
  const auto list = [](const std::vector<std::string>& items) {
    return fmt::to_string(fmt::join(items, ", "));
  };
  return fmt::format(R"(func.func @main({parameters}) -> ({to}) {{
  {results} = tpu.launch @kernel({operands}) : ({from}) -> ({to})
  return {results} : {to}
}}
func.func @kernel({arguments}) attributes {{
    tpu.name = "{name}", tpu.signature = ({from}) -> ({to}), {grid}
    scratch_operands = {scratch} : i64, window_params = [{windows}]}} {{
  %zero = arith.constant 0 : index
{body}  return
}}
{maps})",
                     fmt::arg("parameters", list(parameters)), fmt::arg("from", list(arrays[0])),
                     fmt::arg("to", list(arrays[1])), fmt::arg("results", list(results)),
                     fmt::arg("operands", list(operands)), fmt::arg("arguments", list(arguments)),
                     fmt::arg("name", name), fmt::arg("grid", grid_attributes),
                     fmt::arg("scratch", scratch_.size()), fmt::arg("windows", list(windows)),
                     fmt::arg("body", body_), fmt::arg("maps", maps));
}

}  // namespace tpusim::tile
