#include "compiler/program/partition/factors.h"

#include "compiler/program/ir/array_builder.h"

namespace tpusim::program {
namespace {

constexpr int64_t kWhole = Factors::kWhole;

/// Whether it is a custom call whose result has its operand's elements.
bool isAnnotation(Operation* op) {
  auto call = dyn_cast<hlo::CustomCallOp>(op);
  return call && llvm::is_contained({"annotate_device_placement", "LayoutConstraint"},
                                    call.getCallTargetName());
}

class FactorFinder {
 public:
  FactorFinder(Operation* op, ArrayRef<Sizes> shapes) : op_(op), shapes_(shapes) {
    if (op->getNumResults() > 0) shape_ = Sizes(shapeOf(op->getResult(0)));
    f_ = {.result = Sizes(shape_.size(), kWhole), .count = std::ssize(shape_)};
    for (const Sizes& shape : shapes) f_.operands.emplace_back(shape.size(), kWhole);
  }

  Factors find() && {
    const auto always = [](int64_t /*axis*/) { return true; };
    const auto last = std::ssize(shape_) - 1;
    if (isElementwise(op_) || isGenerator(op_) || isAnnotation(op_) ||
        isa<hlo::SliceOp, hlo::DynamicSliceOp, hlo::DynamicUpdateSliceOp>(op_))
      tieEqualAxes(always);
    if (op_->getName().getStringRef() == "chlo.top_k")
      tieEqualAxes([&](int64_t axis) { return axis != last; });
    llvm::TypeSwitch<Operation*>(op_)
        .Case([&](hlo::ConcatenateOp op) {
          tieEqualAxes([&](int64_t axis) { return std::cmp_not_equal(axis, op.getDimension()); });
        })
        .Case([&](hlo::ReverseOp op) {
          tieEqualAxes([&](int64_t axis) { return !llvm::is_contained(op.getDimensions(), axis); });
        })
        .Case([&](hlo::PadOp op) {
          tieEqualAxes([&](int64_t axis) {
            return op.getEdgePaddingLow()[axis] == 0 && op.getInteriorPadding()[axis] == 0;
          });
        })
        .Case([&](hlo::SortOp op) {
          tieEqualAxes([&](int64_t axis) {
            return axis != (static_cast<int64_t>(op.getDimension()) + last + 1) % (last + 1);
          });
        })
        .Case<hlo::ReduceWindowOp, hlo::SelectAndScatterOp>([&](auto op) {
          const auto padding = hlo::paddingOf(op.getPaddingAttr(), shape_.size());
          const Sizes strides = hlo::stepsOf(op.getWindowStridesAttr(), shape_.size());
          tieEqualAxes([&](int64_t axis) {
            return op.getWindowDimensions()[axis] == 1 && strides[axis] == 1 &&
                   padding[axis].first == 0;
          });
        })
        .Case([&](hlo::BroadcastInDimOp op) {
          f_.result = sequence(0, f_.count);
          for (const auto [axis, place] : llvm::enumerate(op.getBroadcastDimensions())) {
            if (shapes_[0][axis] == shape_[place]) f_.operands[0][axis] = place;
          }
        })
        .Case([&](hlo::TransposeOp op) {
          for (const auto [place, axis] : llvm::enumerate(op.getPermutation()))
            tie(0, axis, static_cast<int64_t>(place));
        })
        .Case<hlo::ReduceOp, hlo::DotGeneralOp, hlo::ConvolutionOp, hlo::GatherOp, hlo::ScatterOp>(
            [&](auto op) { visit(op); });
    return std::move(f_);
  }

 private:
  void tie(size_t operand, int64_t axis, int64_t factor) {
    f_.operands[operand][axis] = factor;
    if (factor < std::ssize(shape_)) f_.result[factor] = factor;
  }

  /// Makes a factor of each axis that has the result's size in all the operands that are not
  /// scalars.
  void tieEqualAxes(llvm::function_ref<bool(int64_t)> is_untouched) {
    for (const int64_t axis : sequence(0, std::ssize(shape_))) {
      const auto agrees = [&](const Sizes& shape) {
        return shape.empty() || (axis < std::ssize(shape) && shape[axis] == shape_[axis]);
      };
      if (!is_untouched(axis) || !llvm::all_of(shapes_, agrees)) continue;
      f_.result[axis] = axis;
      for (Sizes& operand : f_.operands) {
        if (!operand.empty()) operand[axis] = axis;
      }
    }
  }

  void visit(hlo::ReduceOp op) {
    const Sizes kept = hlo::freeAxes(std::ssize(shapes_[0]), {}, op.getDimensions());
    for (size_t input = 0; input < op.getNumResults(); ++input) {
      for (const auto [place, axis] : llvm::enumerate(kept))
        tie(input, axis, static_cast<int64_t>(place));
    }
    Operation* combiner = hlo::combinerOf(op.getBody());
    const mlir::TypedAttr init = splatOf(op.getInits()[0]);
    if (!combiner || !init || init != identityOf(nameOf(combiner), init.getType())) return;
    f_.combiner = nameOf(combiner);
    for (const int64_t axis : op.getDimensions()) tie(0, axis, f_.count++);
  }

  void visit(hlo::DotGeneralOp op) {
    const hlo::DotAxesAttr axes = op.getDotDimensionNumbers();
    const std::array batched{axes.getLhsBatchingDimensions(), axes.getRhsBatchingDimensions()};
    const std::array contracted{axes.getLhsContractingDimensions(),
                                axes.getRhsContractingDimensions()};
    int64_t next_free = std::ssize(batched[0]);
    for (const size_t side : {0, 1}) {
      for (int64_t factor = 0; const int64_t axis : batched[side]) tie(side, axis, factor++);
      for (const int64_t axis :
           hlo::freeAxes(std::ssize(shapes_[side]), batched[side], contracted[side]))
        tie(side, axis, next_free++);
      for (int64_t factor = f_.count; const int64_t axis : contracted[side])
        tie(side, axis, factor++);
    }
    f_.count += std::ssize(contracted[0]);
  }

  void visit(hlo::ConvolutionOp op) {
    const hlo::ConvAxesAttr axes = op.getDimensionNumbers();
    if (op.getBatchGroupCount() > 1) return;
    tie(0, axes.getInput()[0], axes.getOutput()[0]);
    if (op.getFeatureGroupCount() > 1) return;
    tie(1, axes.getKernel()[0], axes.getOutput()[1]);
    tie(0, axes.getInput()[1], f_.count);
    tie(1, axes.getKernel()[1], f_.count++);
  }

  /// For each axis of the indices but the one of their components, the picked array's axis.
  SmallVector<std::pair<int64_t, int64_t>> batchAxesOf(const hlo::LookupAxes& axes,
                                                       size_t picked_rank) const {
    return llvm::to_vector_of<std::pair<int64_t, int64_t>>(llvm::map_range(
        llvm::zip(hlo::freeAxes(std::ssize(shapes_[1]), axes.index_vector, {}),
                  hlo::freeAxes(static_cast<int64_t>(picked_rank), axes.window, {})),
        [](auto pair) { return std::pair(std::get<0>(pair), std::get<1>(pair)); }));
  }
  static std::optional<int64_t> tableAxisOf(const hlo::LookupAxes& axes, int64_t indices_axis) {
    const auto* found = llvm::find(axes.indices_batch, indices_axis);
    return found == axes.indices_batch.end()
               ? std::nullopt
               : std::optional(axes.table_batch[found - axes.indices_batch.begin()]);
  }
  /// A table may be split along the axis that is looked up, if there is just one and a window has
  /// one element of it. Each device then takes the indices that fall in its part.
  static bool canSplitIndexed(const hlo::LookupAxes& axes) {
    return axes.indexed.size() == 1 && llvm::is_contained(axes.collapsed, axes.indexed[0]);
  }

  void visit(hlo::GatherOp op) {
    const hlo::LookupAxes axes = hlo::axesOf(op);
    for (const auto [own, picked] : batchAxesOf(axes, shape_.size())) {
      tie(1, own, picked);
      if (const std::optional<int64_t> table = tableAxisOf(axes, own)) tie(0, *table, picked);
    }
    for (const auto [table, picked] :
         llvm::zip(hlo::freeAxes(std::ssize(shapes_[0]), axes.collapsed, axes.table_batch),
                   axes.window)) {
      if (shapes_[0][table] == shape_[picked]) tie(0, table, picked);
    }
    if (canSplitIndexed(axes)) tie(0, axes.indexed[0], f_.count++);
  }

  void visit(hlo::ScatterOp op) {
    if (op.getNumResults() != 1) return;
    const hlo::LookupAxes axes = hlo::axesOf(op);
    Operation* combiner = hlo::combinerOf(op.getBody());
    for (const auto [own, picked] : batchAxesOf(axes, shapes_[2].size())) {
      const std::optional<int64_t> table = tableAxisOf(axes, own);
      if (!table && (!combiner || nameOf(combiner) != "add")) continue;
      const int64_t factor = table ? *table : f_.count++;
      tie(1, own, factor);
      tie(2, picked, factor);
      if (table) tie(0, *table, factor);
    }
    for (const auto [table, picked] : llvm::zip(
             hlo::freeAxes(std::ssize(shape_), axes.collapsed, axes.table_batch), axes.window)) {
      if (shape_[table] != shapes_[2][picked] || llvm::is_contained(axes.indexed, table)) continue;
      tie(0, table, table);
      tie(2, picked, table);
    }
    if (canSplitIndexed(axes)) tie(0, axes.indexed[0], axes.indexed[0]);
  }

  Operation* op_;
  ArrayRef<Sizes> shapes_;
  Sizes shape_;
  Factors f_;
};

}  // namespace

Factors factorsOf(Operation* op, ArrayRef<Sizes> shapes) { return FactorFinder(op, shapes).find(); }

}  // namespace tpusim::program
