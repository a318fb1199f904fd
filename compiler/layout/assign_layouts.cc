// `tpu-assign-layouts`: a rule for each operation. Loads take their buffer's layout, views keep
// their operand's, and an operation that needs another gets a relayout in front of it. Where more
// than one layout would do, the rule names Mosaic's, and then the alternatives that a search may
// try.
#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/layout/assignment.h"
#include "compiler/layout/requirements.h"
#include "compiler/layout/slices.h"
#include "compiler/layout/views.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "compiler/common/passes.h.inc"

namespace {

bool isVector(Value value) { return llvm::isa<VectorType>(value.getType()); }
int bits(Value value) { return bitsOf(value.getType(), value.getParentBlock()->getParentOp()); }
Shape shape(Value value) { return shapeOf(value.getType()); }
Pair uprightAxes(Value value) { return Layout::uprightAxes(shape(value)); }

class Rules : Assignment {
 public:
  using Assignment::Assignment;

  void visit(mlir::Block& block) {
    for (Operation& op : block) op.getNumRegions() > 0 ? visitRegions(&op) : visit(&op);
  }

 private:
  Layout native(Value value) const {
    return Layout::native(bits(value), sublanes, uprightAxes(value));
  }

  Layout upright(Value value) const {
    const Pair axes = uprightAxes(value);
    return axes[kRows] == kNoAxis ? Layout::tiled(bits(value), sublanes, 1, axes) : native(value);
  }

  /// The layout of the first store downstream, if elementwise work leads to one.
  std::optional<Layout> storedLayout(Value value, int depth = 4) const {
    for (Operation* user : value.getUsers()) {
      if (const std::optional<Access> access = accessOf(user))
        return layoutOfAccess(access->view, sublanes, user);
      const bool passes_on =
          isElementwise(user) || llvm::isa<vector::ShapeCastOp, tpu::RelayoutOp>(user);
      if (!passes_on || depth == 0) continue;
      const std::optional<Layout> later = storedLayout(user->getResult(0), depth - 1);
      if (!later) continue;
      const Layout upright_tiles =
          Layout::tiled(later->bits, sublanes, later->window(kRows), uprightAxes(value));
      return reshaped(*later, shape(user->getResult(0)), shape(value)).value_or(upright_tiles);
    }
    return std::nullopt;
  }

  /// The layouts that a search may try for `value`, which has the shape of the result of `op`: the
  /// layout of the store that it leads to, whole vregs of rows, the usual tiles of memory, and the
  /// layout of each operand of that shape.
  Alternatives alternativesFor(Operation* op, Value value) const {
    const std::optional<Layout> stored =
        op->getNumRegions() == 0 ? storedLayout(op->getResult(0)) : std::nullopt;
    Alternatives layouts{stored ? std::optional(stored->atWidth(bits(value))) : std::nullopt,
                         upright(value), upright(value).resized(bits(value), sublanes)};
    for (const Value operand : op->getOperands()) {
      if (isVector(operand) && shape(operand) == shape(value) && of(operand).isRegular() &&
          (isElementwise(op) || !of(operand).isReplicated()))
        layouts.emplace_back(of(operand).atWidth(bits(value)));
    }
    return layouts;
  }

  /// Chooses the result layout of an operation whose lowering can produce any layout.
  void chooseResult(Operation* op, const Layout& usual, const std::optional<Layout>& free = {}) {
    const Value result = op->getResult(0);
    const Layout layout = choose(op, result, usual, [&] {
      Alternatives layouts = alternativesFor(op, result);
      layouts.insert(layouts.begin(), free);
      return layouts;
    });
    set(result, layout, layout == free ? op->getOperand(0) : Value());
  }

  //===-- Control flow -----------------------------------------------------===//

  /// Handles the values that a loop or a branch carries. It gives `receivers` layouts that suit
  /// `senders`, and converts the senders to those layouts.
  void carry(Operation* op, llvm::MutableArrayRef<mlir::OpOperand> senders, ValueRange receivers) {
    for (const auto [sender, receiver] : llvm::zip(senders, receivers)) {
      if (!isVector(receiver)) continue;
      if (!has(receiver)) {
        const Layout own = of(sender.get());
        const Value carried = receiver;
        set(carried,
            choose(op, carried, own.isReplicated() ? upright(carried) : own,
                   [&] { return alternativesFor(op, carried); }),
            sender.get());
      }
      require(sender, of(receiver), receiver);
    }
  }

  /// Gives `copies` the layouts of `originals`, whose registers they share.
  void alias(ValueRange copies, ValueRange originals) {
    for (const auto [copy, original] : llvm::zip(copies, originals)) {
      if (isVector(copy)) set(copy, of(original), original);
    }
  }

  void visitRegions(Operation* op) {
    const auto yielded = [](mlir::Block& block) { return block.getTerminator()->getOpOperands(); };
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      carry(op, loop.getInitsMutable(), loop.getRegionIterArgs());
      alias(loop.getResults(), loop.getRegionIterArgs());
      visit(*loop.getBody());
      carry(op, yielded(*loop.getBody()), loop.getResults());
    } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      carry(op, loop->getOpOperands(), loop.getBeforeArguments());
      visit(*loop.getBeforeBody());
      carry(op, yielded(*loop.getBeforeBody()).drop_front(), loop.getAfterArguments());
      alias(loop.getResults(), loop.getAfterArguments());
      visit(*loop.getAfterBody());
      carry(op, yielded(*loop.getAfterBody()), loop.getBeforeArguments());
    } else if (llvm::isa<scf::IfOp, scf::IndexSwitchOp, tpu::RegionOp, tpu::BodyOp>(op)) {
      for (mlir::Region& region : op->getRegions()) {
        if (region.empty()) continue;
        visit(region.front());
        carry(op, yielded(region.front()), op->getResults());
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
        .Case<arith::ConstantOp, tpu::IotaOp, vector::BroadcastOp>([&](Operation* /*flexible*/) {
          set(op->getResult(0), choose(op, op->getResult(0), upright(op->getResult(0)),
                                       [] { return Alternatives(); }));
        })
        .Case([&](tpu::RandomBitsOp draw) { set(draw, upright(draw)); })
        .Case<tpu::GatherOp, tpu::PushRhsOp, tpu::AccumulateLhsOp, tpu::PopSumsOp, tpu::QueueLhsOp,
              tpu::PopQueuedOp, tpu::LoadLanesOp, tpu::StoreLanesOp, tpu::LaneDigitsOp,
              tpu::PermuteLanesOp, tpu::ScanOp, tpu::ScanCountOp, tpu::SortLanesOp>(
            [&](Operation* /*on whole vregs*/) {
              for (mlir::OpOperand& operand : op->getOpOperands()) {
                if (isVector(operand.get())) require(operand, native(operand.get()));
              }
              for (const Value result : op->getResults()) set(result, native(result));
            })
        .Case([&](tpu::RelayoutOp relayout) {
          set(relayout, layoutOf(op, sublanes), relayout.getInput());
        })
        .Case<vector::ExtractOp, vector::ExtractStridedSliceOp>(
            [&](Operation* /*slice*/) { visitSlice(op); })
        .Case<vector::ShapeCastOp, tpu::TransposeOp, tpu::ConcatenateOp, tpu::RotateOp,
              tpu::BitcastOp, tpu::MatmulOp, vector::MultiDimReductionOp>(
            [&](auto known) { visitOne(known); })
        .Default([](Operation* other) { unsupportedOperation(other); });
  }

  /// A load takes another layout than its buffer's only when a user asks; see
  /// `Assignment::require`.
  void visitAccess(Operation* op, const Access& access) {
    Layout usual = layoutOfAccess(access.view, sublanes, op);
    if (llvm::isa<vector::LoadOp>(op) && loadsReplicatedRow(access.view, sublanes))
      usual = usual.replicated(kRows);
    const Layout layout = choose(op, access.value, usual, [&]() -> Alternatives {
      const bool can_keep = access.is_store && of(access.value).isRegular() &&
                            canAccess(access.view, of(access.value), op);
      return {can_keep ? std::optional(of(access.value)) : std::nullopt};
    });
    if (layout != usual && !canAccess(access.view, layout, op))
      failAt(op, ErrorKind::kInput,
             fmt::format("{} would move elements inside their lines", tpu::kChoiceAttr.str()));
    if (!access.is_store) return set(access.value, layout);
    require(op->getOpOperand(0), layout);
    if (access.mask) require(op->getOpOperands().back(), layout.atWidth(32));
  }

  /// The operand whose layout an elementwise operation takes. Masks do not count. An operand that
  /// would need a relayout wins over one that can be made in any layout, and an earlier operand
  /// wins a tie.
  Value leaderOf(Operation* op) const {
    const Value result = op->getResult(0);
    const auto operands = op->getOperands();
    const auto data =
        llvm::isa<arith::SelectOp>(op) && bits(result) < 32 ? operands.drop_front() : operands;
    const auto rank = [&](Value operand) {
      if (!isVector(operand)) return 0;
      if (isFlexible(operand)) return 1;
      if (of(operand).isReplicated()) return 2;
      return of(operand).axes == uprightAxes(result) ? 4 : 3;
    };
    return *llvm::max_element(data, [&](Value a, Value b) { return rank(a) < rank(b); });
  }

  /// An elementwise operation works in the layout of its narrowest vector, and the wider vectors
  /// follow from that.
  void visitElementwise(Operation* op) {
    const Value result = op->getResult(0);
    Value leader = leaderOf(op);
    Layout usual = of(leader).isRegular() ? of(leader) : upright(leader);
    const bool narrows = bits(result) < usual.bits;
    if (narrows) {
      int tile_rows = usual.window(kRows);
      if (tile_rows == usual.strips()) {
        const std::optional<Layout> stored = storedLayout(result);
        tile_rows =
            std::max(tile_rows, stored ? stored->window(kRows) : sublanes * 32 / bits(result));
      }
      usual = usual.resized(bits(result), tile_rows);
    }
    const Value narrowest = narrows ? result : leader;
    const Layout layout =
        choose(op, narrowest, usual, [&] { return alternativesFor(op, narrowest); });
    if (!layout.isRegular())
      failAt(op, ErrorKind::kInput,
             fmt::format("{} must be a layout of tiles", tpu::kChoiceAttr.str()));

    const auto agrees = [&](Value operand) {
      return isVector(operand) && of(operand) == layout.atWidth(bits(operand));
    };
    if (!agrees(leader)) {
      const auto other = llvm::find_if(op->getOperands(), agrees);
      leader = other == op->operand_end() ? Value() : *other;
    }
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (isVector(operand.get())) require(operand, layout.atWidth(bits(operand.get())), leader);
    }
    set(result, layout.atWidth(bits(result)), leader);
  }

  void visitSlice(Operation* op) {
    const Value result = op->getResult(0);
    if (!isVector(result)) return;
    const Slice slice = sliceOf(op);
    const Layout layout = sliced(of(op->getOperand(0)), slice.start, slice.size);
    set(result, reshaped(layout, slice.size, shape(result)).value_or(upright(result)),
        layout == of(op->getOperand(0)) ? op->getOperand(0) : Value());
  }

  /// Mosaic keeps the last two axes in vregs, even where other axes would let it move nothing.
  void visitOne(vector::ShapeCastOp reshape) {
    const Shape from = shape(reshape.getSource());
    const Shape to = shape(reshape);
    const Layout source = of(reshape.getSource());
    if (const std::optional<Layout> same = reshaped(source, from, to))
      return set(reshape, *same, reshape.getSource());
    const std::optional<Layout> free = regrouped(source, from, to);
    Layout usual = upright(reshape);
    if (reshapeReadBy(reshape.getSource().getDefiningOp(), sublanes)) {
      usual = native(reshape);
    } else if (free && free->axes == usual.axes) {
      usual = *free;
    } else if (from.size() >= 2 && to.size() >= 2 && from.back() == to.back() &&
               source.axes == Layout::uprightAxes(from) && source.axes[kRows] != kNoAxis &&
               to[to.size() - 2] % source.window(kRows) == 0) {
      usual = Layout::tiled(source.bits, sublanes, source.window(kRows), usual.axes);
    }
    chooseResult(reshape, usual, free);
  }

  /// A matmul can take its operand either way round, so for it the transpose only renames axes.
  void visitOne(tpu::TransposeOp transpose) {
    const Layout renamed = withAxes(of(transpose.getInput()), transpose.getPermutation());
    const bool stays =
        renamed.axes == uprightAxes(transpose) ||
        llvm::all_of(transpose->getUsers(), llvm::IsaPred<tpu::MatmulOp, tpu::RelayoutOp>);
    chooseResult(transpose, stays ? renamed : native(transpose), renamed);
  }

  /// The layout of the operands, if they all have one and each begins a vreg along `axis`.
  std::optional<Layout> sharedLayout(ValueRange operands, int axis) const {
    std::optional<Layout> shared;
    for (const Value operand : operands) {
      if (!isFlexible(operand) && !shared) shared = of(operand);
      if (!isFlexible(operand) && of(operand) != shared) return std::nullopt;
    }
    if (!shared || shared->isReplicated()) return std::nullopt;
    for (const Direction direction : {kRows, kColumns}) {
      const auto fillsVregs = [&](Value operand) {
        return shape(operand)[axis] % shared->window(direction) == 0;
      };
      if (shared->axes[direction] == axis &&
          (shared->offsets[direction] != 0 || !llvm::all_of(operands, fillsVregs)))
        return std::nullopt;
    }
    return shared;
  }

  void visitJoin(Operation* op, ValueRange parts, int axis) {
    const std::optional<Layout> free = sharedLayout(parts, axis);
    const Value result = op->getResult(0);
    const Layout layout = free && free->axes == uprightAxes(result) ? *free : upright(result);
    chooseResult(op, layout, free);
    if (of(result) != free) return;
    for (mlir::OpOperand& part : op->getOpOperands().take_front(parts.size()))
      require(part, of(result));
  }

  void visitOne(tpu::ConcatenateOp concatenate) {
    visitJoin(concatenate, concatenate.getSources(), static_cast<int>(concatenate.getDimension()));
  }

  void visitOne(tpu::RotateOp roll) {
    if (!constantCodeOf(roll.getAmount())) return set(roll, upright(roll));
    visitJoin(roll, roll->getOperands().take_front(), roll.getDimension());
  }

  void visitOne(tpu::BitcastOp bitcast) {
    const auto kept = [&] {
      return reinterpreted(of(bitcast.getInput()), shape(bitcast.getInput()), shape(bitcast),
                           bits(bitcast));
    };
    if (!kept()) require(bitcast.getInputMutable(), native(bitcast.getInput()));
    set(bitcast, kept().value_or(native(bitcast)), bitcast.getInput());
  }

  void visitOne(tpu::MatmulOp matmul) {
    const MatmulLayouts wanted = layoutsOf(matmul, sublanes);
    const bool transposed = of(matmul.getRhs()).axes == wanted.rhs_transposed.axes;
    require(matmul.getLhsMutable(), wanted.lhs);
    require(matmul.getRhsMutable(), transposed ? wanted.rhs_transposed : wanted.rhs);
    require(matmul.getAccMutable(), wanted.result);
    set(matmul, wanted.result);
  }

  void visitOne(vector::MultiDimReductionOp reduction) {
    const Layout own = of(reduction.getSource());
    const auto isReduced = [&](int axis) {
      return llvm::is_contained(reduction.getReductionDims(), axis);
    };
    Layout layout = own;
    if (llvm::any_of(own.axes, isReduced) || !isVector(reduction.getResult())) {
      layout = Layout::native(own.bits, sublanes, own.axes);
      layout.offsets = own.offsets;
      layout = layout.fittedTo(shape(reduction.getSource()));
    }
    require(reduction.getSourceMutable(), layout);
    if (!isVector(reduction.getResult())) return;

    SmallVector<int64_t> kept;
    for (const auto [axis, is_reduced] : llvm::enumerate(reduction.getReductionMask())) {
      if (!is_reduced) kept.push_back(static_cast<int64_t>(axis));
    }
    for (const Direction direction : {kRows, kColumns}) {
      if (isReduced(layout.axes[direction])) layout = layout.replicated(direction);
    }
    set(reduction.getResult(), withAxes(layout, kept));
    require(reduction.getAccMutable(), of(reduction.getResult()));
  }
};

struct AssignLayoutsPass : impl::AssignLayoutsPassBase<AssignLayoutsPass> {
  using Base::Base;
  void runOnOperation() override {
    const auto assign = [](func::FuncOp kernel, const isa::Generation& chip) {
      assignLayouts(kernel, chip.sublanes);
    };
    if (mlir::failed(forEachKernel(getOperation(), device, assign))) signalPassFailure();
  }
};

}  // namespace

void assignLayouts(func::FuncOp kernel, int sublanes, Decisions* decisions) {
  requireTiles(kernel);
  Rules(sublanes, decisions).visit(kernel.front());
  Assignment::eraseLeftovers(kernel);
}

}  // namespace tpusim::compiler
