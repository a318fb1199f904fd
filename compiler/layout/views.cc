#include "compiler/layout/views.h"

#include <llvm/ADT/STLExtras.h>

namespace tpusim::compiler {
namespace {

/// The row-major stride of an axis.
int64_t strideOf(const Shape& shape, int axis) {
  return product(Shape(shape.begin() + axis + 1, shape.end()));
}

struct Digit {
  int axis;
  int bit;
};

/// The axis and the bit of its coordinate that add `weight` to an element's row-major position in
/// `shape`.
std::optional<Digit> digitOf(const Shape& shape, int64_t weight) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t stride = strideOf(shape, axis);
    const uint64_t step = weight / stride;
    if (weight % stride == 0 && std::has_single_bit(step) && shape[axis] % (2 * step) == 0)
      return Digit{axis, std::countr_zero(step)};
  }
  return std::nullopt;
}

/// The axis of `to` that corresponds exactly to `axis` of `from`, if the reshape has one.
std::optional<int> twinOf(const Shape& from, int axis, const Shape& to) {
  if (axis == kNoAxis) return kNoAxis;
  for (int twin = 0; twin < std::ssize(to); ++twin) {
    if (to[twin] == from[axis] && strideOf(to, twin) == strideOf(from, axis)) return twin;
  }
  return std::nullopt;
}

}  // namespace

Layout withAxes(const Layout& layout, llvm::ArrayRef<int64_t> sources) {
  Layout result = layout;
  for (int& axis : result.axes) {
    const auto* found = llvm::find(sources, axis);
    axis = axis == kNoAxis || found == sources.end() ? kNoAxis
                                                     : static_cast<int>(found - sources.begin());
  }
  return result;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& from, const Shape& to) {
  Shape sources(to.size(), kNoAxis);
  size_t next = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (next < from.size() && from[next] == 1) ++next;
    if (next == from.size() || from[next] != to[axis]) return std::nullopt;
    sources[axis] = static_cast<int64_t>(next++);
  }
  return withAxes(layout, {sources.data(), sources.size()});
}

std::optional<Layout> regrouped(const Layout& layout, const Shape& from, const Shape& to) {
  Layout result = layout;
  std::array<std::optional<int>, 2> axes;
  // Sends a coordinate in the old window to the one in the new.
  LinearMap::Bases relabel(32, 0);
  for (const Direction direction : {kColumns, kRows}) {
    const int axis = layout.axes[direction];
    const std::optional<int> twin = twinOf(from, axis, to);
    if (!twin && (layout.offsets[direction] != 0 || from[axis] % layout.window(direction) != 0))
      return std::nullopt;
    if (twin &&
        (*twin != kNoAxis || layout.window(direction) > 1 || layout.isReplicated(direction))) {
      if (axes[direction]) return std::nullopt;
      axes[direction] = twin;
    }
    const LinearMap bits = Layout::run(direction, layout.window(direction));
    for (const auto [bit, basis] : llvm::enumerate(bits.bases())) {
      uint32_t& image = relabel[std::countr_zero(basis)] = basis;
      if (twin) continue;
      const std::optional<Digit> digit = digitOf(to, strideOf(from, axis) << bit);
      if (!digit || digit->bit >= LinearMap::kFieldBits) return std::nullopt;
      const Direction lands =
          axes[kColumns].value_or(digit->axis) == digit->axis ? kColumns : kRows;
      if (axes[lands].value_or(digit->axis) != digit->axis) return std::nullopt;
      axes[lands] = digit->axis;
      image = Layout::run(lands, 2 << digit->bit).bases().back();
    }
  }
  result.axes = {axes[kRows].value_or(kNoAxis), axes[kColumns].value_or(kNoAxis)};
  result.map = LinearMap(relabel).after(layout.map);
  const bool keeps_lanes = result.map.slice(0, kLaneBits) == layout.map.slice(0, kLaneBits);
  return keeps_lanes && result.map.isSurjective() ? std::optional(result) : std::nullopt;
}

std::optional<Layout> reinterpreted(const Layout& layout, const Shape& from, const Shape& to,
                                    int bits) {
  if (bits == layout.bits) return layout;
  const auto rescaled = [&](int rows) { return rows * layout.bits / bits; };
  if (!layout.isRegular() || layout.isReplicated() || layout.axes != Layout::uprightAxes(from) ||
      layout.window(kRows) < 32 / layout.bits || layout.offsets[kRows] * layout.bits % bits != 0)
    return std::nullopt;
  Layout result = Layout::tiled(bits, layout.sublanes(), rescaled(layout.window(kRows)),
                                Layout::uprightAxes(to));
  result.offsets = {rescaled(layout.offsets[kRows]), layout.offsets[kColumns]};
  return result;
}

Layout sliced(const Layout& layout, const Index& start, const Shape& size) {
  Layout result = layout;
  for (const Direction direction : {kRows, kColumns}) {
    const int axis = layout.axes[direction];
    if (axis != kNoAxis)
      result.offsets[direction] += static_cast<int>(start[axis] % layout.window(direction));
  }
  return result.fittedTo(size);
}

}  // namespace tpusim::compiler
