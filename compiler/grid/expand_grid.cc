// `tpu-expand-grid`. The result, for one input and one output with two slots each:
//
//     fetch the input's first block
//     for each step:
//       if the next step has another input block: fetch it into the other slot
//       wait for this slot of the input to arrive, and for this slot of the output to have left
//       body
//       if the next step has another output block, or there is none: write this slot back
//     wait for both slots of the output
//
// With one slot, the next block is fetched after the body, so nothing overlaps. Where cores share
// the grid, each runs this over its own part of one axis.
#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/grid/memory_spaces.h"
#include "compiler/grid/peers.h"
#include "compiler/grid/window.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_EXPANDGRIDPASS
#include "compiler/common/passes.h.inc"

namespace {

using isa::Role;

/// The values that the grid's loop carries for one window.
struct Progress {
  Value slot;
  Value pending;        ///< Bytes on their way into or out of this slot.
  Value other_pending;  ///< For an output, the same for the other slot.
};

/// All the values that the grid's loop carries.
struct State {
  SmallVector<Value> indices;
  SmallVector<Progress> windows;

  SmallVector<Value> flat() const {
    SmallVector<Value> values = indices;
    for (const Progress& window : windows)
      values.append({window.slot, window.pending, window.other_pending});
    return values;
  }

  static State of(ValueRange values, size_t rank) {
    State state{values.take_front(rank)};
    for (size_t i = rank; i < values.size(); i += 3)
      state.windows.push_back({values[i], values[i + 1], values[i + 2]});
    return state;
  }
};

class GridExpander {
 public:
  explicit GridExpander(func::FuncOp function)
      : kernel_(function),
        signature_(signatureOf(function)),
        b_(function.getLoc(), function.getContext()) {}

  void run() {
    func::FuncOp old = kernel_.function;
    b_.setInsertionPoint(old);
    auto expanded = func::FuncOp::create(b_, old.getName(), b_.getFunctionType({}, {}));
    for (const StringRef name :
         {tpu::kSignatureAttr, tpu::kNameAttr, tpu::kVmemLimitAttr, tpu::kHbmPlannedAttr,
          tpu::kCompatAttr, tpu::kWarningsAttr, tpu::kCollectiveIdAttr, tpu::kNoBoundsChecksAttr,
          tpu::kNoSemaphoreChecksAttr, tpu::kGeneratedAttr, tpu::kSubcoresAttr,
          tpu::kTensorCoreTilesAttr}) {
      if (const mlir::Attribute value = old->getAttr(name)) expanded->setAttr(name, value);
    }
    expanded->setAttr(tpu::kExpandedAttr, b_.getUnitAttr());
    b_.setInsertionPointToStart(expanded.addEntryBlock());

    declareArrays(expanded);
    split_ = chooseSplit(kernel_);
    if (split_) expanded->setAttr(tpu::kCoresAttr, b_.getI64IntegerAttr(split_->cores));
    if (old->hasAttr(tpu::kGeneratedAttr)) {
      for (size_t array = 0; array < arrays_.size(); ++array) {
        if (isListedInVmem(array)) mark(array, tpu::kInVmemAttr);
      }
    }
    if (subcoresOf(old).tensor_cores > 0) allocateResidents();
    copyResidents(Role::kInput);
    buildBarriers(b_, old, split_.has_value());
    fetchScalars();
    allocateBuffers();
    divideGrid();
    buildLoop();
    copyResidents(Role::kOutput);
    func::ReturnOp::create(b_);
    expanded.walk([&](tpu::IterationBoundOp bound) {
      if (bound.getDim() >= bounds_.size()) return;
      bound.replaceAllUsesWith(bounds_[bound.getDim()]);
      bound.erase();
    });
    answerMemorySpaceQuestions(expanded);

    llvm::SetVector<Operation*> unused;
    for (const WindowSpec& window : kernel_.windows) {
      if (window.index_map) unused.insert(window.index_map);
    }
    Operation* module = old->getParentOp();
    old.erase();
    mlir::SymbolTableCollection tables;
    const mlir::SymbolUserMap users(tables, module);
    for (Operation* index_map : unused) {
      if (users.useEmpty(index_map)) index_map->erase();
    }
  }

 private:
  size_t leadingOperands() const { return kernel_.dynamicAxes() + kernel_.prefetched.size(); }

  /// Gives the function an argument in HBM for each operand, and for each result that aliases none.
  void declareArrays(func::FuncOp function) {
    const size_t inputs = signature_.getNumInputs();
    if (inputs < leadingOperands() ||
        inputs + signature_.getNumResults() != leadingOperands() + kernel_.windows.size()) {
      failAt(kernel_.function, ErrorKind::kInput,
             fmt::format("the kernel's arguments do not match its launch, {}", textOf(signature_)));
    }
    const auto declare = [&](Type tensor) {
      Type element = mlir::getElementTypeOrSelf(tensor);
      if (element.isInteger()) element = b_.getIntegerType(element.getIntOrFloatBitWidth());
      const unsigned position = function.getNumArguments();
      const MemRefType type =
          refType(cast<mlir::ShapedType>(tensor).getShape(), element, tpu::MemorySpace::hbm);
      (void)function.insertArgument(position, type, nullptr, b_.getLoc());
      return position;
    };
    for (const auto [i, type] : llvm::enumerate(signature_.getInputs())) {
      function.setArgAttr(declare(type), tpu::kOperandAttr,
                          b_.getIndexAttr(static_cast<int64_t>(i)));
      arrays_.push_back(function.getArgument(i));
    }
    const auto aliases =
        kernel_.function->getAttrOfType<mlir::DenseI64ArrayAttr>(tpu::kAliasesAttr);
    for (const auto [i, type] : llvm::enumerate(signature_.getResults())) {
      const int64_t alias = aliases && i < aliases.asArrayRef().size() ? aliases[i] : -1;
      if (alias >= 0 &&
          (std::cmp_greater_equal(alias, inputs) || signature_.getInput(alias) != type)) {
        failAt(kernel_.function, ErrorKind::kInput,
               fmt::format("result {} aliases no operand of its type", i));
      }
      const unsigned position = alias >= 0 ? alias : declare(type);
      function.setArgAttr(position, tpu::kResultAttr, b_.getIndexAttr(static_cast<int64_t>(i)));
      arrays_.push_back(function.getArgument(position));
    }
  }

  std::string nameOfArray(size_t array) const {
    const size_t inputs = signature_.getNumInputs();
    return array < inputs ? fmt::format("in{}", array) : fmt::format("out{}", array - inputs);
  }

  /// Brings the dynamic sizes of the grid and the prefetched arrays into SMEM, all at once.
  void fetchScalars() {
    const Value zero = b_.number(0);
    const size_t dynamic = kernel_.dynamicAxes();
    SmallVector<std::pair<Window, Value>, 0> fetches;
    for (size_t i = 0; i < leadingOperands(); ++i) {
      const auto array = cast<MemRefType>(arrays_[i].getType());
      WindowSpec spec{kernel_.function.getArgument(0),
                      refType({1}, array.getElementType(), tpu::MemorySpace::smem)};
      if (i >= dynamic) spec.type = cast<MemRefType>(kernel_.prefetched[i - dynamic].getType());
      Window window(b_, spec, arrays_[i], nameOfArray(i), Role::kInput);
      fetches.emplace_back(window, window.startCopy({}, zero));
    }
    SmallVector<Value> refs;
    for (auto& [window, bytes] : fetches) {
      window.wait(zero, bytes);
      refs.push_back(window.view(zero));
    }
    prefetched_.assign(refs.begin() + dynamic, refs.end());
    for (size_t next = 0; const int64_t size : kernel_.grid) {
      if (mlir::ShapedType::isStatic(size)) {
        bounds_.push_back(b_.number(size));
      } else {
        const Value first = arith::ConstantIndexOp::create(b_, 0);
        bounds_.push_back(b_.max(memref::LoadOp::create(b_, refs[next++], first), zero));
      }
    }
  }

  void mark(size_t array, StringRef attribute) {
    const auto argument = cast<mlir::BlockArgument>(arrays_[array]);
    cast<func::FuncOp>(argument.getOwner()->getParentOp())
        .setArgAttr(argument.getArgNumber(), attribute, b_.getUnitAttr());
  }

  bool isListedInVmem(size_t array) const {
    const auto listed = kernel_.function->getAttrOfType<mlir::DenseI64ArrayAttr>(tpu::kInVmemAttr);
    return listed && llvm::is_contained(listed.asArrayRef(), static_cast<int64_t>(array));
  }

  /// Whether XLA keeps this array of a user's kernel in VMEM. On the chip, its window would be the
  /// array itself.
  bool isKeptInVmem(size_t array) const {
    return !split_ && !kernel_.function->hasAttr(tpu::kGeneratedAttr) && isListedInVmem(array);
  }

  /// Marks such an array, so that the simulator copies its windows in no time.
  void markIfInVmem(size_t array, const WindowSpec& spec) {
    if (!isKeptInVmem(array) || shapeOf(spec.type) != shapeOf(arrays_[array].getType())) return;
    mark(array, tpu::kInVmemAttr);
    for (const Window& earlier : windows_) windows_.back().shareBufferWith(earlier);
  }

  Role roleOf(size_t array) const {
    return array < signature_.getNumInputs() ? Role::kInput : Role::kOutput;
  }

  /// Where subcores run beside a TensorCore, an array in VMEM is the TensorCore's, and XLA keeps it
  /// there. All the cores use its one buffer.
  void allocateResidents() {
    for (const auto [i, spec] : llvm::enumerate(kernel_.windows)) {
      if (spaceOf(spec.type, kernel_.function) != isa::Space::kVmem) continue;
      const size_t array = leadingOperands() + i;
      mark(array, tpu::kInVmemAttr);
      Window window(b_, spec, arrays_[array], nameOfArray(array), roleOf(array));
      for (const Window& earlier : residents_) window.shareBufferWith(earlier);
      values_.map(spec.argument, window.view(b_.number(0)));
      residents_.push_back(window);
    }
  }

  /// The TensorCore, which is core 0, fills or drains those buffers. That takes no time.
  void copyResidents(Role role) {
    for (Window& window : residents_) {
      if (window.isOutput() != (role == Role::kOutput)) continue;
      const Value zero = b_.number(0);
      const Value is_own = b_.equal(tpu::CoreIdOp::create(b_), zero);
      window.wait(zero, b_.when(is_own, [&] { return window.startCopy({}, zero); }));
    }
  }

  void allocateBuffers() {
    for (const auto [i, spec] : llvm::enumerate(kernel_.windows)) {
      if (values_.contains(spec.argument)) continue;
      const size_t array = leadingOperands() + i;
      if (isKeptInVmem(array) && asksForMemorySpace(spec.argument))
        spec.type =
            refType(spec.type.getShape(), spec.type.getElementType(), tpu::MemorySpace::vmem);
      const isa::Space space = spaceOf(spec.type, kernel_.function);
      if (space == isa::Space::kSemaphore) {
        auto function = cast<func::FuncOp>(arrays_[array].getParentBlock()->getParentOp());
        arrays_[array].setType(spec.type);
        function.setType(b_.getFunctionType(function.front().getArgumentTypes(), {}));
        values_.map(spec.argument, arrays_[array]);
      } else if (space != isa::Space::kHbm) {
        windows_.emplace_back(b_, spec, arrays_[array], nameOfArray(array), roleOf(array));
        markIfInVmem(array, spec);
        if (spec.is_on_host) mark(array, tpu::kOnHostAttr);
      } else if (shapeOf(spec.type) == shapeOf(arrays_[array].getType())) {
        values_.map(spec.argument, arrays_[array]);
        if (isOnHost(spec.type)) mark(array, tpu::kOnHostAttr);
      } else {
        unsupported(kernel_.function, "a window in HBM that is not the whole array");
      }
    }
    for (const auto [i, ref] : llvm::enumerate(kernel_.scratch)) {
      values_.map(ref, tpu::AllocOp::create(b_, ref.getType(), fmt::format("scratch{}", i),
                                            isa::nameOf(Role::kScratch))
                           .getResult());
    }
    values_.map(kernel_.prefetched, prefetched_);
  }

  /// Divides the split axis among the cores. Each takes as many steps as the first, until none are
  /// left.
  void divideGrid() {
    extents_ = bounds_;
    if (!split_) return;
    const Value size = bounds_[split_->axis];
    const Value cores = tpu::CoreCountOp::create(b_);
    const Value share =
        b_.createOrFold<arith::DivSIOp>(b_.add(size, b_.sub(cores, b_.number(1))), cores);
    origin_ = b_.mul(tpu::CoreIdOp::create(b_), share);
    extents_[split_->axis] =
        split_->cores > 0 ? b_.number(1) : b_.min(share, b_.sub(size, origin_));
  }

  /// Converts indices into this core's part of the grid to indices into the whole grid.
  SmallVector<Value> inWholeGrid(ArrayRef<Value> indices) {
    SmallVector<Value> whole(indices);
    if (split_) whole[split_->axis] = b_.add(whole[split_->axis], origin_);
    return whole;
  }

  SmallVector<Value> positionOf(Window& window, ArrayRef<Value> indices) {
    SmallVector<Value> arguments = inWholeGrid(indices);
    llvm::append_range(arguments, prefetched_);
    return window.positionAt(arguments);
  }

  Value otherSlot(const Window& window, Value slot) {
    return b_.sub(b_.number(window.spec().copies - 1), slot);
  }

  /// Checks at run time that the number of steps is within the limit. The product is taken in f32,
  /// because it may wrap in 32 bits.
  void checkStepsFit() {
    Value room = arith::ConstantOp::create(b_, b_.getF32FloatAttr(0x1p-31));
    for (const Value extent : extents_) {
      room = b_.createOrFold<arith::MulFOp>(
          room, b_.createOrFold<arith::SIToFPOp>(b_.getF32Type(), extent));
    }
    const Value one = arith::ConstantOp::create(b_, b_.getF32FloatAttr(1));
    mlir::cf::AssertOp::create(b_, arith::CmpFOp::create(b_, arith::CmpFPredicate::OLT, room, one),
                               "past tpusim's limit of 2^31 steps for a grid")
        ->setAttr(tpu::kLimitAttr, b_.getUnitAttr());
  }

  void buildLoop() {
    const Value zero = b_.number(0);
    Value steps = b_.number(1);
    double static_steps = 1;
    for (const auto [size, extent] : llvm::zip(kernel_.grid, extents_)) {
      steps = b_.mul(steps, extent);
      if (mlir::ShapedType::isStatic(size)) static_steps *= static_cast<double>(size);
    }
    if (static_steps > INT32_MAX) unsupported(kernel_.function, "a grid of more than 2^31 steps");
    if (kernel_.dynamicAxes() > 1 || (kernel_.dynamicAxes() == 1 && static_steps > 1))
      checkStepsFit();

    State first{SmallVector<Value>(bounds_.size(), zero)};
    const Value any =
        kernel_.dynamicAxes() == 0 ? b_.truth(static_steps > 0) : b_.differ(steps, zero);
    for (Window& window : windows_) {
      const auto fetch = [&] { return window.startCopy(positionOf(window, first.indices), zero); };
      first.windows.push_back({zero, window.isOutput() ? zero : b_.when(any, fetch), zero});
    }

    auto loop = scf::ForOp::create(b_, zero, steps, b_.number(1), first.flat());
    loop.getBody()->clear();  // It comes with a terminator if it carries nothing.
    b_.setInsertionPointToStart(loop.getBody());
    scf::YieldOp::create(b_, buildStep(State::of(loop.getRegionIterArgs(), bounds_.size())).flat());
    b_.setInsertionPointAfter(loop);

    const State last = State::of(loop.getResults(), bounds_.size());
    for (const auto [window, progress] : llvm::zip(windows_, last.windows)) {
      if (!window.isOutput()) continue;
      window.wait(progress.slot, progress.pending);
      if (window.spec().copies > 1)
        window.wait(otherSlot(window, progress.slot), progress.other_pending);
    }
  }

  State buildStep(const State& now) {
    const Value zero = b_.number(0);
    if (!now.indices.empty()) tpu::GridStepOp::create(b_, inWholeGrid(now.indices));
    // After the last step the indices wrap to zero, where every index map is safe to evaluate.
    State next = now;
    Value is_last = b_.truth(true);
    for (size_t axis = bounds_.size(); axis-- > 0;) {
      const Value raised = b_.add(now.indices[axis], b_.asNumber(is_last));
      if (kernel_.grid[axis] != 1) is_last = b_.equal(raised, extents_[axis]);
      next.indices[axis] = kernel_.grid[axis] == 1 ? zero : b_.select(is_last, zero, raised);
    }

    const auto advance = [&](size_t i) {
      Window& window = windows_[i];
      const Progress& progress = now.windows[i];
      const SmallVector<Value> here = positionOf(window, now.indices);
      const SmallVector<Value> there = positionOf(window, next.indices);
      Value moves = b_.truth(false);
      for (const auto [from, to] : llvm::zip(here, there))
        moves = b_.either(moves, b_.differ(from, to));
      moves = window.isOutput() ? b_.either(moves, is_last) : b_.both(moves, b_.negate(is_last));
      const Value slot = b_.select(moves, otherSlot(window, progress.slot), progress.slot);
      const Value bytes = b_.when(moves, [&] {
        return window.isOutput() ? window.startCopy(here, progress.slot)
                                 : window.startCopy(there, slot);
      });
      if (window.isOutput() && window.spec().is_revisited) {
        window.wait(zero, bytes);
        next.windows[i] = {zero,
                           b_.when(b_.both(moves, b_.negate(is_last)),
                                   [&] { return window.startFetch(there, zero); }),
                           zero};
      } else if (window.isOutput() && window.spec().copies > 1) {
        next.windows[i] = {slot, b_.select(moves, progress.other_pending, zero),
                           b_.select(moves, bytes, progress.other_pending)};
      } else {
        next.windows[i] = {window.spec().copies > 1 ? slot : zero, bytes, zero};
      }
    };
    const auto runsAhead = [](const Window& window) {
      return !window.isOutput() && window.spec().copies > 1;
    };

    for (size_t i = 0; i < windows_.size(); ++i) {
      if (runsAhead(windows_[i])) advance(i);
    }
    for (const auto [window, progress] : llvm::zip(windows_, now.windows)) {
      window.wait(progress.slot, progress.pending);
      values_.map(window.spec().argument, window.view(progress.slot));
    }
    buildBody(inWholeGrid(now.indices));
    for (size_t i = 0; i < windows_.size(); ++i) {
      if (!runsAhead(windows_[i])) advance(i);
    }
    return next;
  }

  void buildBody(ArrayRef<Value> indices) {
    values_.map(kernel_.indices, indices);
    auto body = tpu::BodyOp::create(b_);
    const mlir::OpBuilder::InsertionGuard guard(b_);
    b_.createBlock(&body.getScope());
    for (Operation& op : kernel_.function.front().without_terminator()) b_.clone(op, values_);
    tpu::YieldOp::create(b_);
  }

  MosaicKernel kernel_;
  mlir::FunctionType signature_;
  ScalarBuilder b_;
  /// The launch's operands, then its results.
  SmallVector<Value> arrays_;
  SmallVector<Value> bounds_;
  std::optional<Split> split_;
  /// The core's part of the grid: its size along each axis, and where it starts on the split one.
  SmallVector<Value> extents_;
  Value origin_;
  SmallVector<Value> prefetched_;
  SmallVector<Window, 0> windows_;
  SmallVector<Window, 0> residents_;
  /// Maps the values of the old function to those of the new one.
  mlir::IRMapping values_;
};

struct ExpandGridPass : impl::ExpandGridPassBase<ExpandGridPass> {
  void runOnOperation() override {
    const auto expandAll = [&] {
      for (const func::FuncOp kernel : importedKernels(getOperation())) {
        if (!kernel->hasAttr(tpu::kExpandedAttr)) GridExpander(kernel).run();
      }
    };
    if (mlir::failed(reportingErrors(getOperation(), expandAll))) signalPassFailure();
  }
};

}  // namespace
}  // namespace tpusim::compiler
