// Rewrites every gather and scatter into one that moves whole rows of a matrix.
//
// The table's axes, up to the last one that is indexed, are flattened into the rows, and the other
// axes into the columns. If a window has several elements along a row axis, each of them is a
// separate row. For example, `x[:, ids, :]` of [4, 100, 256] takes the rows `100 * i + ids[j]` of
// [400, 256].
#include "compiler/program/expand/expansions.h"

namespace tpusim::program {
namespace {

using hlo::Direction;

/// About as many bytes as HBM moves in the time that it takes to start the copy of one row.
constexpr int64_t kBytesPerCopy = 16 << 10;
/// For a table of up to this many single elements, comparing each index with every position is
/// faster than copying.
constexpr int64_t kLargestComparedTable = 2048;

class Rows {
 public:
  /// `window` has the size of a window along each axis of the table.
  Rows(ArrayBuilder& builder, const hlo::LookupAxes& axes, Value table, Value indices, Sizes window)
      : b_(builder),
        axes_(axes),
        shape_(shapeOf(table)),
        window_(std::move(window)),
        indices_(indices) {
    const Sizes indices_shape(shapeOf(indices));
    batch_axes_ = hlo::freeAxes(rankOf(indices), {}, axes.index_vector);
    batch_shape_ = pick(indices_shape, batch_axes_);
    chooseOrder(bytesOf(table));
  }

  Value matrixOf(Value table) {
    return b_.reshape(b_.transpose(table, order()), {countOf(pick(shape_, row_axes_)), width()});
  }
  Value tableOf(Value matrix) {
    return b_.untranspose(b_.reshape(matrix, pick(shape_, order())), order());
  }

  /// The table row for each picked row. A gather clamps a window that leaves the table. A scatter
  /// drops it, and it gets the index -1.
  Value indices(bool drops_outside) {
    const Sizes shape = joined({batch_shape_, pick(window_, row_axes_)});
    const int64_t batch_rank = std::ssize(batch_shape_);
    Value row = b_.splat(0, b_.getI32Type(), shape);
    Value is_inside = b_.splat(1, b_.getI1Type(), shape);
    for (int64_t place = batch_rank; const int64_t axis : row_axes_) {
      Value position = b_.iota(shape, place++);
      if (const auto* batch = llvm::find(axes_.table_batch, axis);
          batch != axes_.table_batch.end()) {
        const int64_t own = axes_.indices_batch[batch - axes_.table_batch.begin()];
        position = b_.iota(shape, llvm::find(batch_axes_, own) - batch_axes_.begin());
      } else if (const auto* indexed = llvm::find(axes_.indexed, axis);
                 indexed != axes_.indexed.end()) {
        const Value start = b_.broadcast(component(indexed - axes_.indexed.begin()), shape,
                                         sequence(0, batch_rank));
        const Value clamped = b_.clamp(start, 0, static_cast<double>(shape_[axis] - window_[axis]));
        is_inside = b_.map("and", {is_inside, b_.compare(Direction::EQ, start, clamped)});
        position = b_.map("add", {clamped, position});
      }
      row = b_.map("add", {b_.map("multiply", row, static_cast<double>(shape_[axis])), position});
    }
    if (drops_outside) row = b_.select(is_inside, row, b_.splatLike(-1, row));
    return b_.reshape(row, countOf(shape));
  }

  /// Convert between the matrix of picked rows and the picked array in the operation's own shape.
  Value pickedOf(Value rows) {
    const Sizes kept = keptInOrder();
    return b_.untranspose(b_.reshape(rows, joined({batch_shape_, pick(window_, kept)})),
                          pickedOrder());
  }
  Value rowsOf(Value picked) {
    return b_.reshape(b_.transpose(picked, pickedOrder()), {countOf(picked) / width(), width()});
  }

 private:
  bool isLookedUp(int64_t axis) const {
    return llvm::is_contained(axes_.table_batch, axis) || window_[axis] != shape_[axis];
  }
  Sizes order() const { return joined({row_axes_, column_axes_}); }
  int64_t width() const { return countOf(pick(shape_, column_axes_)); }

  /// Keeps the order of the table's axes, unless that gives so many short rows that transposing the
  /// table is faster.
  void chooseOrder(int64_t table_bytes) {
    Sizes looked_up;
    for (const int64_t axis : sequence(0, std::ssize(shape_))) {
      if (isLookedUp(axis) || llvm::is_contained(axes_.indexed, axis)) looked_up.push_back(axis);
    }
    row_axes_ = sequence(0, looked_up.empty() ? 0 : looked_up.back() + 1);
    const int64_t spared = countOf(batch_shape_) *
                           (countOf(pick(window_, row_axes_)) - countOf(pick(window_, looked_up)));
    if (spared * kBytesPerCopy > 2 * table_bytes) row_axes_ = looked_up;
    column_axes_ = hlo::freeAxes(std::ssize(shape_), row_axes_, {});
  }

  Value component(int64_t number) {
    Value part = axes_.index_vector < rankOf(indices_)
                     ? b_.sliceAlong(indices_, axes_.index_vector, number, 1)
                     : indices_;
    if (elementOf(part).isUnsignedInteger(32)) part = b_.map("minimum", part, INT32_MAX);
    return b_.convert(b_.reshape(part, batch_shape_), b_.getI32Type());
  }

  /// The axes of the table that the picked array has too.
  Sizes kept() const {
    return hlo::freeAxes(std::ssize(shape_), axes_.collapsed, axes_.table_batch);
  }
  Sizes keptInOrder() const {
    return llvm::filter_to_vector(order(),
                                  [&](int64_t axis) { return llvm::is_contained(kept(), axis); });
  }

  /// The axes of the picked array: those of the batch, and then those of the window in our order.
  Sizes pickedOrder() const {
    const Sizes own = kept();
    Sizes order = hlo::freeAxes(std::ssize(batch_shape_) + std::ssize(own), axes_.window, {});
    for (const int64_t axis : keptInOrder())
      order.push_back(axes_.window[llvm::find(own, axis) - own.begin()]);
    return order;
  }

  ArrayBuilder& b_;
  hlo::LookupAxes axes_;
  Sizes shape_;
  Sizes window_;
  Value indices_;
  /// The axes of the indices, except the one that holds the components of each index.
  Sizes batch_axes_;
  Sizes batch_shape_;
  Sizes row_axes_;
  Sizes column_axes_;
};

/// Gathers without copies: it masks all but the wanted element with the type's lowest value, and
/// takes the maximum, which returns that element bit for bit.
Value gatherByComparing(ArrayBuilder& b, Value column, Value indices) {
  const Sizes shape{countOf(column), countOf(indices)};
  const Value matches = b.compare(Direction::EQ, b.iota(shape, 0), b.broadcast(indices, shape, 1));
  const Value found = b.select(matches, b.broadcast(column, shape, {0, 1}),
                               b.splat(identityOf("maximum", elementOf(column)), shape));
  return b.reshape(b.reduce("maximum", found, int64_t{0}), {countOf(indices), 1});
}

void requireCountable(Operation* op, Value matrix) {
  if (shapeOf(matrix)[0] > INT32_MAX)
    unsupported(op, "a gather or a scatter over more than 2^31 rows");
}

}  // namespace

Values expandGather(ArrayBuilder& b, hlo::GatherOp op) {
  if (countOf(op.getInput()) == 0) return {b.splatLike(0, op)};
  Rows rows(b, hlo::axesOf(op), op.getInput(), op.getIndices(), Sizes(op.getSliceSizes()));
  const Value matrix = rows.matrixOf(op.getInput());
  requireCountable(op, matrix);
  const Value indices = rows.indices(/*drops_outside=*/false);
  const int64_t width = shapeOf(matrix)[1];
  if (width == 1 && countOf(matrix) <= kLargestComparedTable)
    return {rows.pickedOf(gatherByComparing(b, matrix, indices))};
  return {rows.pickedOf(GatherRowsOp::create(
      b, RankedTensorType::get({countOf(indices), width}, elementOf(matrix)), matrix, indices))};
}

Values expandScatter(ArrayBuilder& b, hlo::ScatterOp op) {
  if (op.getNumResults() != 1) unsupported(op, "a scatter into several arrays at once");
  const Type element = elementOf(op.getResult(0));
  const Value table = b.convert(op.getOperand(0), element);
  const Value updates = b.convert(op.getOperand(2), element);
  if (countOf(updates) == 0) return {table};
  const hlo::LookupAxes axes = hlo::axesOf(op);
  Sizes window(rankOf(table), 1);
  for (const auto [axis, own] :
       llvm::zip(hlo::freeAxes(rankOf(table), axes.collapsed, axes.table_batch), axes.window))
    window[axis] = shapeOf(updates)[own];
  Rows rows(b, axes, table, op.getOperand(1), window);
  const Value matrix = rows.matrixOf(table);
  requireCountable(op, matrix);
  const Value indices = rows.indices(/*drops_outside=*/true);
  auto scatter = ScatterRowsOp::create(b, matrix.getType(), matrix, indices, rows.rowsOf(updates));
  b.fill(scatter.getBody(), {element, element},
         [&](ValueRange pair) { return b.apply(op.getBody(), pair); });
  return {rows.tableOf(scatter)};
}

}  // namespace tpusim::program
