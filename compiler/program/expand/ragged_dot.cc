// A ragged dot as a batch of dots over *visits*. A visit is a slab of rows that starts inside one
// group, so a group of 5 rows and one of 2 make three visits of 4 rows:
//
//     rows     0 1 2 3 4 | 5 6
//     visits   a a a a
//                      b   b b b      Only its first row counts; the next visit writes the others.
//                          c c c c
//
// There are always as many visits as the worst sizes of the groups would need, and the spare ones
// repeat the last. So the time does not depend on the routing, and is known without its values.
#include "compiler/program/expand/expansions.h"

namespace tpusim::program {
namespace {

using hlo::Direction;

/// Taller slabs use the MXU no better.
constexpr int64_t kMostSlabRows = 512;
constexpr int64_t kFewestSlabRows = 16;

struct Visits {
  int64_t height;
  /// For each visit: its group, its first row, and the row at which its group ends. The last is 0
  /// for rows that are in no group.
  Value group;
  Value start;
  Value end;
  /// For each visit, whether it is a real one and not a spare repeat.
  Value is_new;
};

Visits visitsOf(ArrayBuilder& b, Value sizes, int64_t rows) {
  const int64_t groups = countOf(sizes);
  const auto typical =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rows / groups / 2)));
  const int64_t height = std::min(rows, std::clamp(typical, kFewestSlabRows, kMostSlabRows));
  // The rows after the last group count as one more, whose results are zero.
  const int64_t used = std::min(groups + 1, rows);
  const int64_t count = used + (rows - used) / height;
  const auto slabsFor = [&](Value length) {
    return b.map("divide", b.map("add", length, static_cast<double>(height - 1)),
                 static_cast<double>(height));
  };
  sizes = b.convert(sizes, b.getI32Type());
  const Value sums = cumulativeSum(b, sizes);
  const Value ends = b.clamp(sums, 0, static_cast<double>(rows));
  const Value starts = b.clamp(b.map("subtract", {sums, sizes}), 0, static_cast<double>(rows));
  const Value slabs = slabsFor(b.map("subtract", {ends, starts}));
  const Value slab_ends = cumulativeSum(b, slabs);

  const auto lastOf = [&](Value list) {
    return b.broadcast(b.sliceAlong(list, 0, groups - 1, 1), count, int64_t{0});
  };
  const Value spare_rows =
      b.map("subtract", {b.splatLike(static_cast<double>(rows), lastOf(ends)), lastOf(ends)});
  const Value needed = b.map("add", {lastOf(slab_ends), slabsFor(spare_rows)});
  const Value visit = b.map("minimum", {b.iota(count, 0), b.map("subtract", needed, 1)});
  // Each visit finds these values by summing over the groups that end before it, or that start
  // before it.
  const Sizes table{count, groups};
  const auto greatestWhere = [&](Value limits, Value values) {
    const Value holds = b.compare(Direction::LE, b.broadcast(limits, table, 1),
                                  b.broadcast(visit, table, int64_t{0}));
    values = b.broadcast(values, table, 1);
    return b.reduce("maximum", b.select(holds, values, b.splatLike(0, values)), 1);
  };
  const Value within = b.map("subtract", {visit, greatestWhere(slab_ends, slab_ends)});
  const Value start = b.map("add", {greatestWhere(slab_ends, ends),
                                    b.map("multiply", within, static_cast<double>(height))});
  const Value group = greatestWhere(slab_ends, b.map("add", b.iota(groups, 0), 1));
  const Value end = greatestWhere(b.map("subtract", {slab_ends, slabs}), ends);
  return {height, b.map("minimum", group, static_cast<double>(groups - 1)), start,
          b.select(b.compare(Direction::LT, group, static_cast<double>(groups)), end,
                   b.splatLike(0, end)),
          b.compare(Direction::LT, b.iota(count, 0), needed)};
}

Value slabsOf(ArrayBuilder& b, Value array, Value starts, int64_t height) {
  const Sizes shape = joined({{countOf(starts), height}, shapeOf(array).drop_front()});
  return SlabsOp::create(b, RankedTensorType::get(shape, elementOf(array)), array, starts);
}

/// Sets to zero the rows of each slab that lie outside its visit's group.
Value withinGroups(ArrayBuilder& b, Value slabs, Value start, Value end) {
  const ArrayRef<int64_t> shape = shapeOf(slabs);
  const Value length =
      b.broadcast(b.materialize(b.map("subtract", {end, start})), shape, int64_t{0});
  return b.select(b.compare(Direction::LT, b.iota(shape, 1), length), slabs, b.splatLike(0, slabs));
}

class RaggedDot {
 public:
  RaggedDot(ArrayBuilder& builder, Operation* op) : b_(builder), op_(op) {}

  Value run() {
    if (op_->getNumOperands() != 3 || op_->getNumResults() != 1)
      failAt(op_, ErrorKind::kInput, "a ragged dot takes two arrays and the sizes of the groups");
    const Value lhs = op_->getOperand(0);
    const Value rhs = op_->getOperand(1);
    const Value result = op_->getResult(0);
    const Sizes ragged = axes("lhs_ragged_dimensions", lhs);
    const Sizes lhs_depth = axes("lhs_contracting_dimensions", lhs);
    const Sizes rhs_depth = axes("rhs_contracting_dimensions", rhs);
    const Sizes grouped = axes("rhs_group_dimensions", rhs);
    const bool sums_rows = ragged == lhs_depth;
    if (rankOf(lhs) != 2 || rankOf(op_->getOperand(2)) != 1 || ragged.size() != 1 ||
        lhs_depth.size() != 1 || rhs_depth.size() != 1 || grouped.size() != (sums_rows ? 0 : 1) ||
        grouped == rhs_depth || rankOf(rhs) != (sums_rows ? 2 : 3) ||
        !axes("lhs_batching_dimensions", lhs).empty())
      unsupported(op_, "a ragged dot of other than matrices");
    if (shapeOf(lhs)[lhs_depth[0]] != shapeOf(rhs)[rhs_depth[0]])
      failAt(op_, ErrorKind::kInput, "the operands of a ragged dot must have one depth");
    if (countOf(lhs) == 0 || countOf(rhs) == 0 || countOf(op_->getOperand(2)) == 0)
      return b_.splatLike(0, result);

    const Value rows = b_.transpose(lhs, {ragged[0], 1 - ragged[0]});
    const Value other = b_.transpose(
        rhs, joined({grouped, rhs_depth, hlo::freeAxes(rankOf(rhs), grouped, rhs_depth)}));
    visits_ = visitsOf(b_, op_->getOperand(2), shapeOf(rows)[0]);
    flops_ = 2 * countOf(rows) * shapeOf(other).back();
    return sums_rows ? sumWithinGroups(rows, other) : multiplyByGroups(rows, other);
  }

 private:
  mlir::Attribute attribute(StringRef name) const {
    const auto properties =
        llvm::dyn_cast_or_null<mlir::DictionaryAttr>(op_->getPropertiesAsAttribute());
    return properties && properties.contains(name) ? properties.get(name)
                                                   : op_->getDiscardableAttr(name);
  }

  Sizes axes(StringRef name, Value array) const {
    const auto lists =
        llvm::dyn_cast_or_null<mlir::DictionaryAttr>(attribute("ragged_dot_dimension_numbers"));
    const auto list = lists ? lists.getAs<mlir::DenseI64ArrayAttr>(name) : nullptr;
    if (!list) return {};
    if (llvm::any_of(list.asArrayRef(),
                     [&](int64_t axis) { return axis < 0 || axis >= rankOf(array); }))
      failAt(op_, ErrorKind::kInput, fmt::format("{} names no axis", name.str()));
    return Sizes(list.asArrayRef());
  }

  Value dotForEachVisit(Value lhs, Value rhs, int64_t lhs_depth, Type element) {
    const int64_t visit = 0;
    hlo::DotGeneralOp dot = b_.dot(
        lhs, rhs, hlo::DotAxesAttr::get(b_.getContext(), visit, visit, lhs_depth, 1), element);
    dot.setPrecisionConfigAttr(
        llvm::dyn_cast_or_null<mlir::ArrayAttr>(attribute("precision_config")));
    markWork(dot, "matmul", flops_);
    return dot;
  }

  /// The forward product: [rows, depth] times [groups, depth, columns].
  Value multiplyByGroups(Value lhs, Value rhs) {
    const Value weights = b_.reshape(slabsOf(b_, rhs, visits_.group, 1),
                                     joined({countOf(visits_.group), shapeOf(rhs).drop_front()}));
    const Value products = dotForEachVisit(slabsOf(b_, lhs, visits_.start, visits_.height), weights,
                                           2, elementOf(op_->getResult(0)));
    return PutSlabsOp::create(
        b_, RankedTensorType::get({shapeOf(lhs)[0], shapeOf(rhs)[2]}, elementOf(products)),
        withinGroups(b_, products, visits_.start, visits_.end), visits_.start);
  }

  /// The product for the gradient of the weights: [rows, a] and [rows, b] give [groups, a, b].
  Value sumWithinGroups(Value lhs, Value rhs) {
    const Type element = elementOf(op_->getResult(0));
    const Type sums = isa<mlir::FloatType>(element) ? Type(b_.getF32Type()) : b_.getI32Type();
    const Value end = b_.select(visits_.is_new, visits_.end, b_.splatLike(0, visits_.end));
    const auto masked = [&](Value array) {
      return withinGroups(b_, slabsOf(b_, array, visits_.start, visits_.height), visits_.start,
                          end);
    };
    const Value parts = dotForEachVisit(masked(lhs), masked(rhs), 1, sums);
    const int64_t groups = countOf(op_->getOperand(2));
    const int64_t width = countOf(shapeOf(parts).drop_front());
    const Value zeros = b_.splat(0, sums, {groups, width});
    auto scatter = ScatterRowsOp::create(b_, zeros.getType(), zeros, visits_.group,
                                         b_.reshape(parts, {shapeOf(parts)[0], width}));
    b_.fill(scatter.getBody(), {sums, sums},
            [&](ValueRange pair) { return Values{b_.map("add", pair)}; });
    return b_.convert(b_.reshape(scatter, joined({groups, shapeOf(parts).drop_front()})), element);
  }

  ArrayBuilder& b_;
  Operation* op_;
  Visits visits_{};
  int64_t flops_ = 0;
};

}  // namespace

Values expandRaggedDot(ArrayBuilder& b, Operation* op) { return {RaggedDot(b, op).run()}; }

}  // namespace tpusim::program
