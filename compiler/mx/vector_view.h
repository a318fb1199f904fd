// Traces the elements of a vector back through slices, reshapes, transposes and broadcasts.
#pragma once

#include <optional>

#include "compiler/common/mlir.h"
#include "isa/shape.h"

namespace tpusim::compiler {

/// A vector of `shape` whose axis i walks axis `walks[i]` of `source`, from `start` on. Along an
/// axis that walks none, the element repeats. Rows 64 to 95 of `repeat(scales, 32)` come to
///
///     {source: scales, start: [2, 0], shape: [32, 128], walks: [kRepeats, 1]}
struct VectorView {
  static constexpr int64_t kRepeats = -1;

  Value source;
  Index start;
  Shape shape;
  Shape walks;

  static VectorView whole(Value vector);
  /// The same positions in another vector that has the source's shape.
  VectorView in(Value other) const { return {other, start, shape, walks}; }
  /// Steps back through the operation that made `source`, and describes the same elements in that
  /// operation's operand. Empty if the operation does more than move elements, or if they cannot be
  /// described in this form.
  std::optional<VectorView> earlier() const;
  VectorView earliest() const;

  /// Whether it is proven that the elements do not change along an axis.
  bool isConstantAlong(int64_t axis) const;
  /// How many elements it covers along each axis of the source.
  Shape extent() const;

  Value build(ImplicitLocOpBuilder& b) const;
};

}  // namespace tpusim::compiler
