// Maps the elements of a reshaped or bitcast view to the elements of the buffer under it, which is
// called its base; see `Buffer::view_of`.
//
// The view and the base have the same words in the same row-major order. If their formats differ in
// width, one element of the wider format holds the elements of adjacent rows of the narrower
// format, with the lowest row in the low bits. So element [0, 5] of a u32 view of a bf16 buffer is
// the elements [0, 5] and [1, 5].
#pragma once

#include <algorithm>

#include "isa/program.h"

namespace tpusim::isa {

/// The buffer that has the memory of buffer `number`.
inline uint32_t baseOf(const Program& program, uint32_t number) {
  const int base = program.buffers[number].view_of;
  return base < 0 ? number : base;
}

/// A run of `count` elements along the last axis. The bits from `shift` on in the view's elements
/// are the bits from `base_shift` on in the base's elements, which start at index `base`.
struct ViewPart {
  int first;  ///< Counted from the first element that was asked for.
  int count;
  int shift;
  Index base;
  int base_shift;
};

/// Calls `visit` with the parts of `count` elements along the last axis of `view`. None of them
/// crosses a multiple of 128 in the base.
template <typename Visit>
void forEachPart(const ArrayType& view, const ArrayType& base, const Index& start, int count,
                 Visit&& visit) {
  const auto columnsOf = [](const ArrayType& type) {
    return type.shape.empty() ? 1 : type.shape.back();
  };
  const int bits = bitsOf(view.format);
  const int base_bits = bitsOf(base.format);
  const int rows = std::max(base_bits / bits, 1);
  const int base_rows = std::max(bits / base_bits, 1);
  const int64_t position = flatten(start, view.shape);
  const int64_t row = position / columnsOf(view);
  const int64_t wide = row / rows * columnsOf(view) + position % columnsOf(view);
  for (int first = 0, length = 0; first < count; first += length) {
    const int64_t column = (wide + first) % columnsOf(base);
    length = static_cast<int>(std::min({int64_t{count - first}, columnsOf(base) - column,
                                        TensorCore::kLanes - column % TensorCore::kLanes}));
    for (int i = 0; i < base_rows; ++i) {
      const int64_t base_row = (wide + first) / columnsOf(base) * base_rows + i;
      visit(ViewPart{first, length, i * base_bits,
                     unflatten(base_row * columnsOf(base) + column, base.shape),
                     static_cast<int>(row % rows) * bits});
    }
  }
}

}  // namespace tpusim::isa
