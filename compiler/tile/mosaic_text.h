// Writes a Mosaic kernel as text. The text is also the key by which equal kernels are compiled
// once.
#pragma once

#include "compiler/tile/graph.h"
#include "isa/generation.h"

namespace tpusim::tile {

/// An axis of a kernel's work, and how much of it one step of the grid covers.
struct Axis {
  int64_t size = 1;
  /// A block is the whole axis, or a multiple of this.
  int64_t unit = 1;
  bool is_reduced = false;
  int64_t block = 1;

  int64_t steps() const { return ceilDiv(size, block); }
  /// Whether the last block reaches past the end.
  bool overhangs() const { return size % block != 0; }
  /// Takes the largest block of at most `most` that is allowed, or one not much smaller that
  /// divides the size.
  void fit(int64_t most);
};

/// The rows of a tile of such elements.
int64_t tileRows(isa::Format format, const isa::Generation& chip);
/// How much VMEM a kernel's buffers may take, leaving the rest for spills.
int64_t bufferBudget(const isa::Generation& chip);
/// Gives each axis its block, the last first, so that `buffers` blocks fit and are worth a DMA.
void chooseBlocks(std::vector<Axis>& axes, int buffers, const isa::Generation& chip);

/// How a kernel sees an array. Arrays are row-major, so any shape with the same elements will do.
struct Window {
  static constexpr int kFixed = -1;

  isa::Format format;
  Shape shape;
  /// For each axis of `shape`, the kernel's axis that moves the window along it, or `kFixed` if the
  /// window holds all of it.
  std::vector<int> axes;
  /// Where the first block starts, if not at zero.
  Index offset;
};

/// A vector or a reference in the text.
struct Value {
  std::string name;
  Shape shape;
  /// As MLIR writes it, such as "f32" or "i1".
  std::string element;

  std::string type(std::string_view kind = "vector") const;
};

std::string mlirNameOf(isa::Format format);

class MosaicText {
 public:
  /// Reduced axes become the innermost of the grid.
  explicit MosaicText(std::vector<Axis> axes) : axes_(std::move(axes)) {}

  const std::vector<Axis>& axes() const { return axes_; }
  /// These give references. The kernel's operands and results are in the order of the calls.
  Value input(Window window);
  Value output(Window window);
  Value scratch(const Shape& shape, const std::string& element);

  /// Appends `%n = text`. The result has this shape and element type.
  Value emit(const Shape& shape, const std::string& element, const std::string& text);
  /// `operation operands : type`, for those whose result is like the last operand.
  Value apply(std::string_view operation, const std::vector<Value>& operands);
  /// `operation value : from to to`.
  Value cast(std::string_view operation, const Value& value, const Shape& shape,
             const std::string& element);
  Value constant(const Shape& shape, const std::string& element, uint32_t word);
  Value compare(std::string_view predicate, const Value& a, const Value& b);
  Value select(const Value& condition, const Value& a, const Value& b);
  Value broadcast(const Value& value, const Shape& shape);
  Value reshape(const Value& value, const Shape& shape);

  /// Of all the reference, or with `layer` of one index of its first axis.
  Value load(const Value& reference, std::optional<int64_t> layer = std::nullopt);
  void store(const Value& reference, const Value& value,
             std::optional<int64_t> layer = std::nullopt);

  /// The position along the kernel's `axis` of each element of a block, along whose axis `along` it
  /// runs.
  Value positions(int axis, const Shape& shape, int along);
  /// Replaces what lies past the end of the kernel's `axis`.
  Value mask(const Value& value, int axis, int along, uint32_t word);
  /// Whether a reduced axis takes several steps.
  bool accumulates() const;
  /// Emits `body` for only the first or the last of the steps that share a block of the result.
  void onFirstStep(const std::function<void()>& body) { onStep(false, body); }
  void onLastStep(const std::function<void()>& body) { onStep(true, body); }

  /// A module whose `@main` launches the kernel.
  std::string finish(const std::string& name) const;

 private:
  Value addWindow(std::vector<std::pair<Window, Value>>& list, Window window,
                  std::string_view prefix);
  std::string indicesOf(const Value& reference, std::optional<int64_t> layer);
  std::string scalar(const std::string& text);
  void onStep(bool is_last, const std::function<void()>& body);
  /// The axes that take several steps.
  std::vector<int> grid() const;
  std::string indexMap(const Window& window, const std::string& name,
                       const std::string& arguments) const;

  std::vector<Axis> axes_;
  std::vector<std::pair<Window, Value>> inputs_;
  std::vector<std::pair<Window, Value>> outputs_;
  std::vector<Value> scratch_;
  std::string body_;
  int values_ = 0;
};

}  // namespace tpusim::tile
