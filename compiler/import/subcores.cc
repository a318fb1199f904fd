#include "compiler/import/subcores.h"

#include <mlir/IR/AttrTypeSubElements.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/scalar_builder.h"
#include "compiler/common/types.h"
#include "compiler/import/mosaic_kernel.h"

namespace tpusim::compiler {
namespace {

using tpu::CoreType;

/// More than any chip has, so that the numbers of cores cannot overflow before the chip is known.
constexpr int64_t kMostAlongAnAxis = 1024;

CoreType coreTypeOf(Operation* function) {
  const auto type = function->getAttrOfType<tpu::CoreTypeAttr>("tpu.core_type");
  return type ? type.getValue() : CoreType::tc;
}

/// The kind of core whose memory a reference is in. `own` is the kind of core that the function is
/// for.
CoreType holderOf(Value ref, CoreType own) {
  const auto space = llvm::dyn_cast_or_null<tpu::MemorySpaceAttr>(
      cast<MemRefType>(ref.getType()).getMemorySpace());
  return space ? space.getCore().value_or(own) : own;
}

/// A function's grid is its SparseCores and, for vector subcores, the subcores of each.
void requireGridOfSubcores(const MosaicKernel& kernel) {
  const size_t rank = coreTypeOf(kernel.function) == CoreType::sc_vector_subcore ? 2 : 1;
  const bool is_plain =
      kernel.grid.size() == rank && kernel.prefetched.empty() &&
      llvm::all_of(kernel.grid,
                   [](int64_t size) { return size > 0 && size <= kMostAlongAnAxis; }) &&
      llvm::none_of(kernel.windows, [](const WindowSpec& window) { return window.index_map; });
  const auto semantics = kernel.function->getAttrOfType<mlir::ArrayAttr>(tpu::kSemanticsAttr);
  const auto of_cores = tpu::DimensionSemanticsAttr::get(kernel.function->getContext(),
                                                         tpu::DimensionSemantics::core_parallel);
  const bool is_over_cores = semantics && !semantics.empty() && semantics[0] == of_cores;
  if (!is_plain || (!is_over_cores && *llvm::max_element(kernel.grid) > 1))
    unsupported(
        kernel.function,
        "a SparseCore kernel with a grid or windows of its own, outside `pltpu.emit_pipeline`,");
}

class Joiner {
 public:
  /// Either function may be null.
  Joiner(func::FuncOp vector, func::FuncOp scalar)
      : vector_(vector),
        scalar_(scalar),
        first_(vector ? vector : scalar),
        b_(first_.function.getLoc(), first_.function) {
    sparse_cores_ = first_.grid[0];
    vector_subcores_ = vector ? first_.grid[1] : 0;
    per_sparse_core_ = vector_subcores_ + (scalar ? 1 : 0);
  }

  void run() {
    func::FuncOp kernel = declareKernel();
    b_.setInsertionPointToStart(kernel.addEntryBlock());
    sparse_core_ =
        b_.createOrFold<arith::DivUIOp>(kernel.getArgument(0), b_.number(per_sparse_core_));
    subcore_ = b_.createOrFold<arith::RemUIOp>(kernel.getArgument(0), b_.number(per_sparse_core_));
    barrier_ = tpu::SemAllocOp::create(
        b_, refType({2}, b_.getType<tpu::SemaphoreType>(), tpu::MemorySpace::semaphore_mem));
    const Value is_vector = b_.differ(subcore_, b_.number(vector_subcores_));
    auto branch = scf::IfOp::create(b_, vector_ && scalar_ ? is_vector : b_.truth(vector_),
                                    /*withElseRegion=*/true);
    func::ReturnOp::create(b_);
    if (vector_) take(vector_, kernel, branch.thenBlock());
    if (scalar_) take(scalar_, kernel, branch.elseBlock());
    if (barrier_.use_empty()) barrier_.getDefiningOp()->erase();
    ownMemories().recursivelyReplaceElementsIn(kernel, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                               /*replaceTypes=*/true);
  }

 private:
  func::FuncOp declareKernel() {
    SmallVector<Type> types{b_.getI32Type()};
    llvm::append_range(types, first_.function.getArgumentTypes().drop_front(first_.grid.size()));
    auto kernel =
        func::FuncOp::create(b_, first_.function.getName(), b_.getFunctionType(types, {}));
    kernel->setAttr("iteration_bounds",
                    b_.getDenseI64ArrayAttr({sparse_cores_ * per_sparse_core_}));
    kernel->setAttr(tpu::kSemanticsAttr, b_.getArrayAttr(b_.getAttr<tpu::DimensionSemanticsAttr>(
                                             tpu::DimensionSemantics::core_parallel)));
    kernel->setAttr("scratch_operands", b_.getI64IntegerAttr(std::ssize(first_.scratch)));
    kernel->setAttr(tpu::kSubcoresAttr,
                    b_.getDenseI32ArrayAttr({static_cast<int32_t>(sparse_cores_),
                                             static_cast<int32_t>(vector_subcores_)}));
    return kernel;
  }

  /// Every subcore has an instance of each buffer, so only VMEM needs to say whose kind it is.
  static mlir::AttrTypeReplacer ownMemories() {
    mlir::AttrTypeReplacer replacer;
    replacer.addReplacement([](tpu::MemorySpaceAttr space) {
      const bool is_vmem = space.getValue() == tpu::MemorySpace::vmem;
      return tpu::MemorySpaceAttr::get(
          space.getContext(), space.getValue(),
          is_vmem ? std::optional(CoreType::sc_vector_subcore) : std::nullopt);
    });
    return replacer;
  }

  /// Moves the body of `function` into `arm`, and erases the function.
  void take(func::FuncOp function, func::FuncOp kernel, mlir::Block* arm) {
    const MosaicKernel parts(function);
    const auto references = function.getArguments().drop_front(parts.grid.size());
    const auto isAlike = [](Value own, Value joined) {
      return ownMemories().replace(own.getType()) == ownMemories().replace(joined.getType());
    };
    if (parts.grid[0] != sparse_cores_ ||
        !llvm::equal(references, kernel.getArguments().drop_front(), isAlike))
      unsupported(
          function,
          "scalar and vector subcores that differ in their SparseCores or their references");
    own_type_ = coreTypeOf(function);
    for (const Value reference : references) {
      if (holderOf(reference, own_type_) == CoreType::tc)
        unsupported(function, "a TensorCore's memory in a SparseCore's kernel");
    }
    SmallVector<Operation*> operations;
    function.walk([&](Operation* op) { operations.push_back(op); });
    for (Operation* op : operations) rewrite(op);

    for (const auto [index, value] :
         llvm::zip(parts.indices, SmallVector<Value>{sparse_core_, subcore_}))
      Value(index).replaceAllUsesWith(value);
    for (const auto [own, joined] : llvm::zip(references, kernel.getArguments().drop_front()))
      Value(own).replaceAllUsesWith(joined);
    function.front().back().erase();
    arm->getOperations().splice(arm->begin(), function.front().getOperations());
    function.erase();
  }

  void rewrite(Operation* op) {
    b_.setLoc(op->getLoc());
    b_.setInsertionPoint(op);
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](tpu::SemSignalOp signal) { namePeer(signal, signal.getSemaphore()); })
        .Case([&](tpu::EnqueueDmaOp copy) {
          if (copy.getTargetSemaphore()) namePeer(copy, copy.getTargetSemaphore());
        })
        .Case([&](tpu::FetchAndAddOp fetch) {
          fetch.getCoreIdMutable().assign(vectorSubcore(sparse_core_, fetch.getCoreId()));
        })
        .Case([&](tpu::WaitIndirectDmaOp wait) {
          const bool scatters = spaceOf(wait.getSrc().getType(), wait) != isa::Space::kHbm &&
                                spaceOf(wait.getSrc().getType(), wait) != isa::Space::kSharedVmem;
          const Value in_vmem = scatters ? wait.getSrc() : wait.getDst();
          tpu::WaitDmaOp::create(b_, wait.getSemaphore(), in_vmem, in_vmem, Value(), Value());
          wait.erase();
        })
        .Case([&](tpu::BarrierOp barrier) {
          buildBarrier();
          barrier.erase();
        });
  }

  Value coreNumber(Value sparse_core, Value subcore) {
    return b_.add(b_.mul(sparse_core, b_.number(per_sparse_core_)), subcore);
  }

  /// The number of a vector subcore that the kernel names. It is checked at run time, because an
  /// index out of range would name a subcore of the next SparseCore.
  Value vectorSubcore(Value sparse_core, Value subcore) {
    mlir::cf::AssertOp::create(
        b_,
        arith::CmpIOp::create(b_, arith::CmpIPredicate::ult, subcore, b_.number(vector_subcores_)),
        fmt::format("out of bounds: the kernel runs on {} vector subcores of each SparseCore",
                    vector_subcores_));
    return coreNumber(sparse_core, subcore);
  }

  /// The semaphore's type says which kind of subcore it is on. An id that is left out is the
  /// sender's.
  template <typename Op>
  void namePeer(Op op, Value semaphore) {
    const CoreType holder = holderOf(semaphore, own_type_);
    if (holder == own_type_ && !op.getCoreId() && !op.getSubcoreId()) return;
    if (holder == CoreType::tc || !(holder == CoreType::sc_vector_subcore ? vector_ : scalar_))
      unsupported(op, "a copy or a signal to a kind of core that does not run this kernel");
    const Value sparse_core = op.getCoreId() ? op.getCoreId() : sparse_core_;
    const Value peer =
        holder == CoreType::sc_scalar_subcore
            ? coreNumber(sparse_core, b_.number(vector_subcores_))
            : vectorSubcore(sparse_core, op.getSubcoreId() ? op.getSubcoreId() : subcore_);
    op.getCoreIdMutable().assign(peer);
    op.getSubcoreIdMutable().clear();
  }

  Value barrierFlag(int64_t number) {
    const auto type = cast<MemRefType>(barrier_.getType());
    const Value slice =
        tpu::SliceOp::create(b_, type.clone({1}), barrier_, b_.number(number), ValueRange());
    return tpu::SqueezeOp::create(b_, type.clone(ArrayRef<int64_t>()), slice);
  }

  /// Each subcore reports to the first, which then releases them all. How the chip does it is not
  /// public.
  void buildBarrier() {
    const Value arrived = barrierFlag(0);
    const Value released = barrierFlag(1);
    const Value one = b_.number(1);
    const auto signal = [&](Value flag, int64_t subcore) {
      tpu::SemSignalOp::create(b_, flag, one, Value(), coreNumber(sparse_core_, b_.number(subcore)),
                               Value());
    };
    signal(arrived, 0);
    b_.when(b_.equal(subcore_, b_.number(0)), [&] {
      tpu::SemWaitOp::create(b_, arrived, b_.number(vector_subcores_));
      for (int64_t subcore = 0; subcore < vector_subcores_; ++subcore) signal(released, subcore);
      return one;
    });
    tpu::SemWaitOp::create(b_, released, one);
  }

  func::FuncOp vector_;
  func::FuncOp scalar_;
  MosaicKernel first_;
  ScalarBuilder b_;
  int64_t sparse_cores_;
  int64_t vector_subcores_;
  int64_t per_sparse_core_;
  /// The running core's SparseCore, and its index there.
  Value sparse_core_;
  Value subcore_;
  Value barrier_;
  /// The kind of core that the function being moved is for.
  CoreType own_type_ = CoreType::tc;
};

}  // namespace

bool isInSubcoreFunction(Operation* op) {
  while (op && coreTypeOf(op) == CoreType::tc) op = op->getParentOp();
  return op != nullptr;
}

void joinSubcoreFunctions(ModuleOp mosaic) {
  const auto functions = llvm::to_vector(mosaic.getOps<func::FuncOp>());
  if (llvm::none_of(functions, isInSubcoreFunction)) return;
  for (const func::FuncOp function : llvm::make_filter_range(functions, isInSubcoreFunction))
    requireGridOfSubcores(MosaicKernel(function));
  func::FuncOp vector;
  func::FuncOp scalar;
  for (const func::FuncOp function : functions) {
    if (!isInSubcoreFunction(function))
      unsupported(function, "a kernel that runs on both a TensorCore and SparseCores");
    func::FuncOp& own = coreTypeOf(function) == CoreType::sc_vector_subcore ? vector : scalar;
    if (std::exchange(own, function)) unsupported(function, "a Mosaic module of several kernels");
  }
  Joiner(vector, scalar).run();
}

}  // namespace tpusim::compiler
