// `tpu-assign-layouts`. Loads take their buffer's layout, views keep their operand's, and an
// operation that needs another gets a relayout in front of it.
#include <mlir/IR/Iterators.h>

#include "compiler/diagnostics.h"
#include "compiler/layout/requirements.h"
#include "compiler/layout/slices.h"
#include "compiler/layout/views.h"
#include "compiler/passes.h"
#include "compiler/types.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "compiler/passes.h.inc"

namespace {

bool isVector(Value value) { return llvm::isa<VectorType>(value.getType()); }

/// Whether the value can be made in any layout, so that it need never be moved.
bool isFlexible(Value value) {
  return llvm::isa_and_nonnull<arith::ConstantOp, tpu::IotaOp, vector::BroadcastOp>(
      value.getDefiningOp());
}

class Assigner {
 public:
  explicit Assigner(int sublanes) : sublanes_(sublanes) {}

  void run(func::FuncOp kernel) {
    visit(kernel.front());
    kernel.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation* op) {
      if (op->getNumResults() == 1 && op->use_empty() && isFlexible(op->getResult(0))) op->erase();
    });
  }

 private:
  void visit(mlir::Block& block) {
    for (Operation& op : block) op.getNumRegions() > 0 ? visitRegions(&op) : visit(&op);
  }

  void set(Value value, const Layout& layout) {
    Operation* op = value.getDefiningOp();
    const Layout& fitted = layouts_[value] = layout.fittedTo(shapeOf(value.getType()));
    if (op && op->getNumRegions() == 0)
      op->setAttr(tpu::kLayoutAttr, mlir::StringAttr::get(op->getContext(), fitted.str()));
  }

  Layout of(Value value) const { return layouts_.at(value); }

  /// Makes `operand` arrive in `layout`.
  void require(mlir::OpOperand& operand, const Layout& layout) {
    const Value value = operand.get();
    if (of(value) == layout) return;
    mlir::OpBuilder builder(operand.getOwner());
    if (isFlexible(value)) {
      builder.setInsertionPointAfterValue(value);
      operand.set(builder.clone(*value.getDefiningOp())->getResult(0));
    } else {
      operand.set(tpu::RelayoutOp::create(builder, operand.getOwner()->getLoc(), value));
    }
    set(operand.get(), layout);
  }

  static int bits(Value value) {
    return bitsOf(value.getType(), value.getParentBlock()->getParentOp());
  }

  Layout upright(Value value) const {
    const Pair axes = Layout::uprightAxes(shapeOf(value.getType()));
    return axes[kRows] == kNoAxis ? Layout::tiled(bits(value), sublanes_, 1, axes)
                                  : Layout::native(bits(value), sublanes_, axes);
  }

  /// The same layout for elements of another width, with tiles no taller than they are.
  static Layout atWidth(const Layout& layout, int new_bits) {
    return layout.resized(new_bits, layout.window(kRows));
  }

  /// The value's own layout if the strips are in an order that packing keeps, or else the usual
  /// one.
  Layout regular(Value value) const {
    const Layout own = of(value);
    return own == atWidth(own, own.bits) ? own : upright(value);
  }

  static bool isReplicated(const Layout& layout) {
    return layout.isReplicated(kRows) || layout.isReplicated(kColumns);
  }

  //===-- Control flow -----------------------------------------------------===//

  /// Gives `receivers` the layouts in which `senders` can be carried, and brings those into them.
  void carry(llvm::MutableArrayRef<mlir::OpOperand> senders, ValueRange receivers) {
    for (const auto [sender, receiver] : llvm::zip(senders, receivers)) {
      if (!isVector(receiver)) continue;
      if (!layouts_.contains(receiver)) {
        const Layout own = of(sender.get());
        set(receiver, isReplicated(own) ? upright(receiver) : own);
      }
      require(sender, of(receiver));
    }
  }

  void visitRegions(Operation* op) {
    const auto yielded = [](mlir::Block& block) { return block.getTerminator()->getOpOperands(); };
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      carry(loop.getInitsMutable(), loop.getRegionIterArgs());
      carry(loop.getInitsMutable(), loop.getResults());
      visit(*loop.getBody());
      carry(yielded(*loop.getBody()), loop.getResults());
    } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      carry(loop->getOpOperands(), loop.getBeforeArguments());
      visit(*loop.getBeforeBody());
      carry(yielded(*loop.getBeforeBody()).drop_front(), loop.getAfterArguments());
      carry(yielded(*loop.getBeforeBody()).drop_front(), loop.getResults());
      visit(*loop.getAfterBody());
      carry(yielded(*loop.getAfterBody()), loop.getBeforeArguments());
    } else if (llvm::isa<scf::IfOp, scf::IndexSwitchOp, tpu::RegionOp, tpu::BodyOp>(op)) {
      for (mlir::Region& region : op->getRegions()) {
        if (region.empty()) continue;
        visit(region.front());
        carry(yielded(region.front()), op->getResults());
      }
    } else {
      unsupportedOperation(op);
    }
  }

  //===-- Operations -------------------------------------------------------===//

  void visit(Operation* op) {
    if (op->hasTrait<mlir::OpTrait::IsTerminator>() ||
        (llvm::none_of(op->getOperands(), isVector) && llvm::none_of(op->getResults(), isVector))) {
      return;
    }
    for (const Type type : op->getResultTypes()) formatOf(type, op);
    if (const std::optional<Access> access = accessOf(op)) return visitAccess(op, *access);
    if (isElementwise(op)) return visitElementwise(op);
    llvm::TypeSwitch<Operation*>(op)
        .Case<arith::ConstantOp, tpu::IotaOp, vector::BroadcastOp, tpu::ConcatenateOp,
              tpu::RotateOp>(
            [&](Operation* /*maker*/) { set(op->getResult(0), upright(op->getResult(0))); })
        .Case([&](tpu::RelayoutOp relayout) { set(relayout, layoutOf(op, sublanes_)); })
        .Case<vector::ExtractOp, vector::ExtractStridedSliceOp>(
            [&](Operation* /*slice*/) { visitSlice(op); })
        .Case<vector::ShapeCastOp, tpu::TransposeOp, tpu::BitcastOp, tpu::MatmulOp,
              vector::MultiDimReductionOp>([&](auto known) { visitOne(known); })
        .Default([](Operation* other) { unsupportedOperation(other); });
  }

  void visitAccess(Operation* op, const Access& access) {
    const Layout layout = layoutOfAccess(access.view, sublanes_, op);
    if (!access.is_store) return set(access.value, layout);
    require(op->getOpOperand(0), layout);
    if (access.mask) require(op->getOpOperands().back(), atWidth(layout, 32));
  }

  /// The tile height that the first store downstream wants, if elementwise work leads to one.
  std::optional<int> storedTileRows(Value value, int depth = 4) const {
    for (Operation* user : value.getUsers()) {
      if (const std::optional<Access> access = accessOf(user))
        return layoutOfAccess(access->view, sublanes_, user).window(kRows);
      const bool passes_on =
          isElementwise(user) || llvm::isa<vector::ShapeCastOp, tpu::RelayoutOp>(user);
      if (!passes_on || depth == 0) continue;
      if (const std::optional<int> rows = storedTileRows(user->getResult(0), depth - 1))
        return rows;
    }
    return std::nullopt;
  }

  void visitElementwise(Operation* op) {
    const Value result = op->getResult(0);
    // The operands that hold data decide. Among them, one that must be moved beats one that need
    // not, and the earlier beats the later.
    const auto operands = op->getOpOperands();
    const auto data =
        llvm::isa<arith::SelectOp>(op) && bits(result) < 32 ? operands.drop_front() : operands;
    const auto rank = [&](mlir::OpOperand& operand) {
      if (!isVector(operand.get())) return 0;
      if (isFlexible(operand.get())) return 1;
      const Layout own = of(operand.get());
      if (isReplicated(own)) return 2;
      return own.axes == Layout::uprightAxes(shapeOf(result.getType())) ? 4 : 3;
    };
    const Value leader = std::ranges::max_element(data, {}, rank)->get();
    const Layout layout = regular(leader);
    for (mlir::OpOperand& operand : operands) {
      if (isVector(operand.get())) require(operand, atWidth(layout, bits(operand.get())));
    }

    int tile_rows = layout.window(kRows);
    if (bits(result) < layout.bits && tile_rows == layout.strips()) {
      tile_rows =
          std::max(tile_rows, storedTileRows(result).value_or(sublanes_ * 32 / bits(result)));
    }
    set(result, layout.resized(bits(result), tile_rows));
  }

  void visitSlice(Operation* op) {
    const Value result = op->getResult(0);
    if (!isVector(result)) return;
    const Slice slice = sliceOf(op);
    const Layout layout = sliced(of(op->getOperand(0)), slice.start, slice.size);
    set(result, reshaped(layout, slice.size, shapeOf(result.getType())).value_or(upright(result)));
  }

  void visitOne(vector::ShapeCastOp reshape) {
    const Shape from = shapeOf(reshape.getSource().getType());
    const Shape to = shapeOf(reshape.getType());
    const Layout source = of(reshape.getSource());
    if (const std::optional<Layout> same = reshaped(source, from, to)) return set(reshape, *same);
    Layout layout = upright(reshape);
    // Rows that only regroup stay in their tiles.
    if (from.size() >= 2 && to.size() >= 2 && from.back() == to.back() &&
        source.axes == Layout::uprightAxes(from) && source.axes[kRows] != kNoAxis &&
        to[to.size() - 2] % source.window(kRows) == 0) {
      layout = Layout::tiled(source.bits, sublanes_, source.window(kRows), layout.axes);
    }
    set(reshape, layout);
  }

  /// A matmul can take its operand either way round, so for it the transpose only renames axes.
  void visitOne(tpu::TransposeOp transpose) {
    const Layout renamed = withAxes(of(transpose.getInput()), transpose.getPermutation());
    const Pair axes = Layout::uprightAxes(shapeOf(transpose.getType()));
    const bool stays =
        renamed.axes == axes ||
        llvm::all_of(transpose->getUsers(), llvm::IsaPred<tpu::MatmulOp, tpu::RelayoutOp>);
    set(transpose, stays ? renamed : Layout::native(renamed.bits, sublanes_, axes));
  }

  void visitOne(tpu::BitcastOp bitcast) {
    if (bits(bitcast) == bits(bitcast.getInput())) return set(bitcast, of(bitcast.getInput()));
    const auto native = [&](Value value) {
      return Layout::native(bits(value), sublanes_, Layout::uprightAxes(shapeOf(value.getType())));
    };
    require(bitcast.getInputMutable(), native(bitcast.getInput()));
    set(bitcast, native(bitcast));
  }

  void visitOne(tpu::MatmulOp matmul) {
    const MatmulLayouts wanted = layoutsOf(matmul, sublanes_);
    const bool transposed = of(matmul.getRhs()).axes == wanted.rhs_transposed.axes;
    require(matmul.getLhsMutable(), wanted.lhs);
    require(matmul.getRhsMutable(), transposed ? wanted.rhs_transposed : wanted.rhs);
    require(matmul.getAccMutable(), wanted.result);
    set(matmul, wanted.result);
  }

  void visitOne(vector::MultiDimReductionOp reduction) {
    const Layout own = of(reduction.getSource());
    Layout layout = Layout::native(own.bits, sublanes_, own.axes);
    layout.offsets = own.offsets;
    layout = layout.fittedTo(shapeOf(reduction.getSourceVectorType()));
    require(reduction.getSourceMutable(), layout);
    if (!isVector(reduction.getResult())) return;

    SmallVector<int64_t> kept;
    for (const auto [axis, is_reduced] : llvm::enumerate(reduction.getReductionMask())) {
      if (!is_reduced) kept.push_back(static_cast<int64_t>(axis));
    }
    for (const Direction direction : {kRows, kColumns}) {
      if (llvm::is_contained(reduction.getReductionDims(), layout.axes[direction]))
        layout = layout.replicated(direction);
    }
    set(reduction.getResult(), withAxes(layout, kept));
    require(reduction.getAccMutable(), of(reduction.getResult()));
  }

  int sublanes_;
  llvm::DenseMap<Value, Layout> layouts_;
};

struct AssignLayoutsPass : impl::AssignLayoutsPassBase<AssignLayoutsPass> {
  using Base::Base;
  void runOnOperation() override {
    const auto assign = [](func::FuncOp kernel, const isa::Generation& chip) {
      Assigner(chip.sublanes).run(kernel);
    };
    if (mlir::failed(forEachKernel(getOperation(), device, assign))) signalPassFailure();
  }
};

}  // namespace
}  // namespace tpusim::compiler
