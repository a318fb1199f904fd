// Where the elements of a vector come from, across slices, reshapes, transposes and broadcasts.
#pragma once

#include <optional>

#include "compiler/common/mlir.h"
#include "isa/shape.h"

namespace tpusim::compiler {

/// A vector of `shape` whose axis i walks axis `walks[i]` of `source`, from `start` on. Along an
/// axis that walks none, the element repeats. Rows 64 to 95 of `repeat(scales, 32)` come to
///
///     {source: scales, start: [2, 0], shape: [32, 128], walks: [kRepeats, 1]}
struct Excerpt {
  static constexpr int64_t kRepeats = -1;

  Value source;
  Index start;
  Shape shape;
  Shape walks;

  static Excerpt whole(Value vector);
  /// The same places in another vector of the source's shape.
  Excerpt in(Value other) const { return {other, start, shape, walks}; }
  /// The same elements, in the operand of the move that made the source. Empty if there is no such
  /// move, or they are no excerpt of its operand.
  std::optional<Excerpt> earlier() const;
  Excerpt earliest() const;

  /// Whether it is proven that the elements do not change along an axis.
  bool isConstantAlong(int64_t axis) const;
  /// How far it reaches along each axis of the source.
  Shape extent() const;

  Value build(ImplicitLocOpBuilder& b) const;
};

}  // namespace tpusim::compiler
