#include "compiler/memory/retype.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "isa/instruction.h"

namespace tpusim::compiler {
namespace {

constexpr int kLanes = isa::TensorCore::kLanes;

void multiplyStart(ViewAxis& axis, int64_t factor) {
  axis.offset *= factor;
  for (ViewAxis::Term& term : axis.terms) term.times *= factor;
}

void divideStart(ViewAxis& axis, int64_t divisor, int64_t whole, Operation* op) {
  if (axis.offset % divisor != 0 || whole % divisor != 0)
    unsupported(
        op, fmt::format("grouping by {} the rows of a slice or a buffer that has a part of a group",
                        divisor));
  axis.offset /= divisor;
  if (!axis.terms.empty()) axis.over *= divisor;
}

/// The tile height with which `shape` occupies the same lines as `buffer`, if there is one.
std::optional<int> tileRowsFor(const isa::Buffer& buffer, const Shape& shape) {
  if (buffer.tiling.axes != 2 || shape.size() < 2) return std::nullopt;
  const auto [rows, columns] = std::pair(buffer.type.shape.end()[-2], buffer.type.shape.back());
  const auto [new_rows, new_columns] = std::pair(shape.end()[-2], shape.back());
  const int tile = buffer.tiling.rows;
  const int packing = isa::packingOf(buffer.type.format);
  if (rows == new_rows && columns == new_columns) return tile;
  if (rows % tile != 0) return std::nullopt;
  if (columns == new_columns && new_rows % tile == 0) return tile;
  // In both shapes, the lines are in plain row-major order.
  if (columns == new_columns && columns <= kLanes && new_rows % packing == 0)
    return std::gcd(new_rows, tile);
  if (packing == 1 && (tile == 1 || columns == kLanes) && columns % kLanes == 0 &&
      new_columns % kLanes == 0)
    return 1;
  return std::nullopt;
}

class Reshaper {
 public:
  Reshaper(const RefView& view, tpu::RefReshapeOp op)
      : op_(op), from_(view), to_(op.getType().getShape()) {}

  RefView run() {
    while (old_ < from_.axes.size() || next_ < to_.size()) {
      const bool wants_unit = next_ < to_.size() && to_[next_] == 1;
      if (old_ < from_.axes.size() && from_.axes[old_].size == 1) {
        const int64_t whole = wholeOf(old_);
        const ViewAxis& axis = from_.axes[old_++];
        if (whole > 1) append(axis, whole, wants_unit && axis.shown_as >= 0);
      } else if (wants_unit) {
        append({}, 1, true);
      } else {
        regroup();
      }
    }
    RefView view{from_.root, from_.buffer, axes_};
    view.buffer.type.shape = shape_;
    if (from_.buffer.tiling.axes == 0) return view;
    const std::optional<int> rows = tileRowsFor(from_.buffer, shape_);
    if (!rows && from_.buffer.space != isa::Space::kHbm)
      unsupported(op_, "a reshape of a reference that would change its tiles");
    if (!rows && !isOnSubcore(op_))
      warnAt(op_, kMayRefuse,
             "on a TPU this reshape would change the array's tiles. To be safe, reshape it outside "
             "the kernel");
    view.buffer.tiling = {std::min(from_.buffer.tiling.axes, static_cast<int>(shape_.size())),
                          rows.value_or(from_.buffer.tiling.rows)};
    return view;
  }

 private:
  int64_t wholeOf(size_t axis) const { return from_.buffer.type.shape[axis]; }

  void append(ViewAxis axis, int64_t whole, bool is_shown) {
    if (is_shown) axis.size = to_[next_];
    axis.shown_as = is_shown ? static_cast<int>(next_++) : -1;
    axes_.push_back(axis);
    shape_.push_back(whole);
  }

  /// Matches the old axes to the new ones in the smallest groups of equal size. Each group of old
  /// axes is merged, and then split into the new axes.
  void regroup() {
    ViewAxis joined = from_.axes[old_];
    int64_t whole = wholeOf(old_++);
    size_t end = next_ + 1;
    int64_t inner = 1;
    while (joined.size != to_[next_] * inner) {
      if (joined.size > to_[next_] * inner) {
        inner *= to_[end++];
        continue;
      }
      const int64_t size = wholeOf(old_);
      if (from_.axes[old_++].size != size)
        unsupported(op_, "a reshape of a slice that is not contiguous");
      multiplyStart(joined, size);
      joined.size *= size;
      whole *= size;
    }
    divideStart(joined, inner, whole, op_);
    append(joined, whole / inner, true);
    while (next_ < end) append({}, to_[next_], true);
  }

  tpu::RefReshapeOp op_;
  const RefView& from_;
  ArrayRef<int64_t> to_;
  size_t old_ = 0;
  size_t next_ = 0;
  SmallVector<ViewAxis> axes_;
  Shape shape_;
};

}  // namespace

RefView retyped(const RefView& view, tpu::RefReshapeOp reshape) {
  if (reshape.getType().getNumElements() == 0)
    unsupported(reshape, "a reshape of an empty reference");
  if (view.unpadded) unsupported(reshape, "a reshape of a padded reference");
  return Reshaper(view, reshape).run();
}

RefView retyped(RefView view, tpu::RefBitcastOp bitcast) {
  isa::Buffer& buffer = view.buffer;
  const int from = isa::bitsOf(buffer.type.format);
  const int to = static_cast<int>(bitcast.getType().getElementTypeBitWidth());
  if (from == to) return view;
  if (view.unpadded) unsupported(bitcast, "a change of a padded reference's width");
  if (to < 2 || to > 32 || !std::has_single_bit(static_cast<unsigned>(to)) ||
      buffer.space == isa::Space::kSmem || view.axes.size() < 2 || view.axes.end()[-2].shown_as < 0)
    unsupported(bitcast, "this change of a reference's width");
  // Only the width matters to a view, which may pass through a type that the chip does not have.
  buffer.type.format = isa::integerFormat(to, false);
  ViewAxis& rows = view.axes.end()[-2];
  int64_t& whole = buffer.type.shape.end()[-2];
  if (from > to) {
    multiplyStart(rows, from / to);
  } else {
    divideStart(rows, to / from, whole, bitcast);
  }
  rows.size = rows.size * from / to;
  whole = whole * from / to;
  buffer.tiling.rows = std::max(buffer.tiling.rows * from / to, 1);
  return view;
}

RefView retyped(RefView view, tpu::RefPadOp pad) {
  isa::Buffer& buffer = view.buffer;
  if (buffer.space == isa::Space::kSmem) unsupported(pad, "a padded reference in SMEM");
  if (!view.unpadded) view.unpadded = buffer.type.shape;
  for (const auto [number, axis] : llvm::enumerate(view.axes)) {
    if (axis.shown_as < 0 || pad.getType().getDimSize(axis.shown_as) == axis.size) continue;
    const int64_t size = std::exchange(axis.size, pad.getType().getDimSize(axis.shown_as));
    if (buffer.tiling.axes == 0) continue;  // The tiles have yet to be chosen.
    const int back = static_cast<int>(view.axes.size() - number);
    const int64_t tile =
        int64_t{back == 1 ? kLanes : 1} * (back == buffer.tiling.axes ? buffer.tiling.rows : 1);
    if (axis.size < size || axis.size > roundUp(size, tile)) {
      refuse(pad, "",
             fmt::format("a reference can be padded only to the end of its last tile. Dimension {} "
                         "has {} elements in tiles of {}.",
                         axis.shown_as, size, tile),
             fmt::format("Pad it to at most {}.", roundUp(size, tile)));
    }
    buffer.type.shape[number] = roundUp(buffer.type.shape[number], tile);
  }
  return view;
}

}  // namespace tpusim::compiler
