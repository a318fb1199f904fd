// Rewrites the copies, signals and barriers of a SparseCore kernel in terms of the ones that every
// core has. A peer is then named by one number, as in `isa::Subcores`.
#pragma once

#include "compiler/common/scalar_builder.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// The kind of core whose memory a reference is in. `own` is the kind of core that the function is
/// for.
tpu::CoreType holderOf(Value ref, tpu::CoreType own);

class SubcoreSignals {
 public:
  /// Builds what it needs at the builder's place, which must be the start of the joined kernel.
  /// `core` is the number of the running core.
  SubcoreSignals(ScalarBuilder& builder, isa::Subcores subcores, bool has_scalar_subcores,
                 Value core);

  /// The running subcore's SparseCore, and its index there.
  Value sparseCore() const { return sparse_core_; }
  Value subcore() const { return subcore_; }

  /// Rewrites the body of a function for the given kind of core.
  void rewrite(func::FuncOp function, tpu::CoreType type);
  /// Erases the semaphores and counters that no function has needed.
  void finish();

 private:
  void rewrite(Operation* op);
  void rewriteCopy(tpu::EnqueueDmaOp copy);
  template <typename Op>
  void namePeer(Op op, Value semaphore);
  Value coreNumber(Value sparse_core, Value subcore);
  Value vectorSubcore(Value sparse_core, Value subcore);

  Value barrierFlag(int64_t number);
  void buildBarrier();
  /// Replaces the count of pushes that have not been waited for, and returns the old one.
  Value updatePushes(llvm::function_ref<Value(Value)> update);
  void waitForPushes();

  ScalarBuilder& b_;
  isa::Subcores subcores_;
  bool has_scalar_subcores_;
  int64_t per_sparse_core_;
  Value core_;
  Value sparse_core_;
  Value subcore_;
  Value barrier_;
  /// A *push* is a copy out of a vector subcore's VMEM that has no semaphore for its target. Each
  /// raises `pushes_landed_` by one, and `pushes_open_` counts those not yet waited for.
  Value pushes_landed_;
  Value pushes_open_;
  /// The kind of core that the function being rewritten is for.
  tpu::CoreType own_type_ = tpu::CoreType::tc;
};

}  // namespace tpusim::compiler
