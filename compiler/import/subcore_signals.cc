#include "compiler/import/subcore_signals.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"

namespace tpusim::compiler {

using tpu::CoreType;

CoreType holderOf(Value ref, CoreType own) {
  const auto space = llvm::dyn_cast_or_null<tpu::MemorySpaceAttr>(
      cast<MemRefType>(ref.getType()).getMemorySpace());
  return space ? space.getCore().value_or(own) : own;
}

SubcoreSignals::SubcoreSignals(ScalarBuilder& builder, isa::Subcores subcores,
                               bool has_scalar_subcores, Value core)
    : b_(builder),
      subcores_(subcores),
      has_scalar_subcores_(has_scalar_subcores),
      per_sparse_core_(subcores.vector_subcores + (has_scalar_subcores ? 1 : 0)),
      core_(core) {
  const Value among_subcores = b_.sub(core, b_.number(subcores.tensor_cores));
  sparse_core_ = b_.createOrFold<arith::DivUIOp>(among_subcores, b_.number(per_sparse_core_));
  subcore_ = b_.createOrFold<arith::RemUIOp>(among_subcores, b_.number(per_sparse_core_));
  const Type semaphore = b_.getType<tpu::SemaphoreType>();
  const std::string_view internal = isa::nameOf(isa::Role::kInternal);
  barrier_ = tpu::SemAllocOp::create(b_, refType({2}, semaphore, tpu::MemorySpace::semaphore_mem));
  pushes_landed_ = tpu::AllocOp::create(b_, refType({}, semaphore, tpu::MemorySpace::semaphore_mem),
                                        "pushes_landed", internal);
  pushes_open_ = tpu::AllocOp::create(b_, refType({1}, b_.getI32Type(), tpu::MemorySpace::smem),
                                      "pushes_open", internal);
}

void SubcoreSignals::finish() {
  for (const Value allocation : {barrier_, pushes_landed_, pushes_open_}) {
    if (allocation.use_empty()) allocation.getDefiningOp()->erase();
  }
}

void SubcoreSignals::rewrite(func::FuncOp function, CoreType type) {
  own_type_ = type;
  SmallVector<Operation*> operations;
  function.walk([&](Operation* op) { operations.push_back(op); });
  const size_t uses_before = pushes_open_.getNumUses();
  for (Operation* op : operations) rewrite(op);
  if (pushes_open_.getNumUses() == uses_before) return;

  b_.setLoc(function.getLoc());
  b_.setInsertionPointToStart(&function.front());
  const Value first = arith::ConstantIndexOp::create(b_, 0);
  memref::StoreOp::create(b_, b_.number(0), pushes_open_, first);
  // A kernel need not wait for its pushes, and it is assumed not to end before they have landed.
  b_.setInsertionPoint(function.front().getTerminator());
  waitForPushes();
}

void SubcoreSignals::rewrite(Operation* op) {
  b_.setLoc(op->getLoc());
  b_.setInsertionPoint(op);
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](tpu::SemSignalOp signal) { namePeer(signal, signal.getSemaphore()); })
      .Case([&](tpu::EnqueueDmaOp copy) { rewriteCopy(copy); })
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
      .Case([&](tpu::WaitPushesOp wait) {
        waitForPushes();
        wait.erase();
      })
      .Case([&](tpu::BarrierOp barrier) {
        buildBarrier();
        barrier.erase();
      })
      .Case<memref::LoadOp, memref::StoreOp>([&](auto access) {
        if (holderOf(access.getMemRef(), own_type_) != own_type_)
          unsupported(access, "a load or a store in the memory of another kind of core");
      });
}

//===-- Peers --------------------------------------------------------------===//

Value SubcoreSignals::coreNumber(Value sparse_core, Value subcore) {
  return b_.add(b_.add(b_.mul(sparse_core, b_.number(per_sparse_core_)), subcore),
                b_.number(subcores_.tensor_cores));
}

/// The number of a vector subcore that the kernel names. It is checked at run time, because an
/// index out of range would name a subcore of the next SparseCore.
Value SubcoreSignals::vectorSubcore(Value sparse_core, Value subcore) {
  const Value count = b_.number(subcores_.vector_subcores);
  mlir::cf::AssertOp::create(
      b_, arith::CmpIOp::create(b_, arith::CmpIPredicate::ult, subcore, count),
      fmt::format("out of bounds: the kernel runs on {} vector subcores of each SparseCore",
                  subcores_.vector_subcores));
  return coreNumber(sparse_core, subcore);
}

/// The semaphore's type says which kind of core it is on. An id that is left out is the sender's.
template <typename Op>
void SubcoreSignals::namePeer(Op op, Value semaphore) {
  const CoreType holder = holderOf(semaphore, own_type_);
  if (holder == own_type_ && !op.getCoreId() && !op.getSubcoreId()) return;
  const Value sparse_core = op.getCoreId() ? op.getCoreId() : sparse_core_;
  Value peer;
  if (holder == CoreType::tc && subcores_.tensor_cores > 0) {
    peer = b_.number(0);
    if (op.getCoreId()) {
      mlir::cf::AssertOp::create(b_, b_.equal(op.getCoreId(), peer),
                                 "out of bounds: the kernel runs on 1 TensorCore of each device");
    }
  } else if (holder == CoreType::sc_scalar_subcore && has_scalar_subcores_) {
    peer = coreNumber(sparse_core, b_.number(subcores_.vector_subcores));
  } else if (holder == CoreType::sc_vector_subcore && subcores_.vector_subcores > 0) {
    peer = vectorSubcore(sparse_core, op.getSubcoreId() ? op.getSubcoreId() : subcore_);
  } else {
    unsupported(op, "a copy or a signal to a kind of core that does not run this kernel");
  }
  op.getCoreIdMutable().assign(peer);
  op.getSubcoreIdMutable().clear();
}

void SubcoreSignals::rewriteCopy(tpu::EnqueueDmaOp copy) {
  if (!copy.getTargetSemaphore() && own_type_ == CoreType::sc_vector_subcore) {
    copy.getTargetSemaphoreMutable().assign(pushes_landed_);
    updatePushes([&](Value open) { return b_.add(open, b_.number(1)); });
  }
  const Value semaphore = copy.getTargetSemaphore();
  if (!semaphore) return;

  // A copy writes to the memory that the core with the semaphore can reach.
  const CoreType receiver = holderOf(semaphore, own_type_);
  const CoreType holder = holderOf(copy.getTarget(), own_type_);
  const isa::Space space = spaceOf(copy.getTarget().getType(), copy);
  const bool is_reachable = space == isa::Space::kHbm || holder == receiver ||
                            (holder == CoreType::tc && space == isa::Space::kVmem) ||
                            (receiver != CoreType::tc && space == isa::Space::kSharedVmem) ||
                            (receiver == CoreType::sc_vector_subcore &&
                             holder == CoreType::sc_scalar_subcore && has_scalar_subcores_);
  if (!is_reachable)
    unsupported(copy, "a copy to the memory of one kind of core with a semaphore of another");

  namePeer(copy, semaphore);
  // Only a remote copy reports that its source has been read, so this one goes to its own core.
  if (own_type_ == CoreType::sc_vector_subcore && copy.getSourceSemaphore() &&
      !copy.getDeviceId() && !copy.getCoreId())
    copy.getCoreIdMutable().assign(core_);
}

//===-- Waits --------------------------------------------------------------===//

Value SubcoreSignals::updatePushes(llvm::function_ref<Value(Value)> update) {
  const Value first = arith::ConstantIndexOp::create(b_, 0);
  const Value open = memref::LoadOp::create(b_, pushes_open_, first);
  memref::StoreOp::create(b_, update(open), pushes_open_, first);
  return open;
}

/// JAX calls this wait a fence, so it is assumed to wait for all the subcore's pushes.
void SubcoreSignals::waitForPushes() {
  const Value open = updatePushes([&](Value /*open*/) { return b_.number(0); });
  tpu::SemWaitOp::create(b_, pushes_landed_, open);
}

Value SubcoreSignals::barrierFlag(int64_t number) {
  const auto type = cast<MemRefType>(barrier_.getType());
  const Value slice =
      tpu::SliceOp::create(b_, type.clone({1}), barrier_, b_.number(number), ValueRange());
  return tpu::SqueezeOp::create(b_, type.clone(ArrayRef<int64_t>()), slice);
}

/// Each subcore reports to the first, which then releases them all. How the chip does it is not
/// public.
void SubcoreSignals::buildBarrier() {
  const Value arrived = barrierFlag(0);
  const Value released = barrierFlag(1);
  const Value one = b_.number(1);
  const auto signal = [&](Value flag, int64_t subcore) {
    tpu::SemSignalOp::create(b_, flag, one, Value(), coreNumber(sparse_core_, b_.number(subcore)),
                             Value());
  };
  signal(arrived, 0);
  b_.when(b_.equal(subcore_, b_.number(0)), [&] {
    tpu::SemWaitOp::create(b_, arrived, b_.number(subcores_.vector_subcores));
    for (int64_t subcore = 0; subcore < subcores_.vector_subcores; ++subcore)
      signal(released, subcore);
    return one;
  });
  tpu::SemWaitOp::create(b_, released, one);
}

}  // namespace tpusim::compiler
