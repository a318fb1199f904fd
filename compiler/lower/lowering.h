// What the parts of the lowering share: the emitter, and the registers of each MLIR value.
#pragma once

#include <unordered_map>

#include "compiler/lower/emitter.h"
#include "compiler/lower/tiles.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {

/// Maps MLIR values to registers. A scalar is held as its code, zero-extended to a word, and an
/// `i1` scalar as 0 or 1. An `i1` vector is held in mask registers, with the layout of 32-bit
/// elements.
class Lowering : public Emitter {
 public:
  using Emitter::Emitter;

  const Tiles& tiles(Value value) const { return values_.at(value.getAsOpaquePointer()); }
  Operand operand(Value scalar) const { return tiles(scalar).vregs.front(); }

  bool isBound(Value value) const { return values_.contains(value.getAsOpaquePointer()); }
  void bind(Value value, Tiles tiles);
  void bind(Value scalar, Operand operand);
  /// The vregs, still to be filled in, of the vector that `op` makes.
  Tiles resultOf(Operation* op) const;

  /// The program's buffer for a kernel argument or an allocation.
  Operand bufferFor(Value root);
  /// The same, or a view of it if `view` shows it in another shape or width.
  Operand bufferFor(const RefView& view);
  /// Sets `Buffer::off_peak` on each allocation that is not in `at_peak`.
  void markOffPeak(const llvm::DenseSet<Value>& at_peak);

  /// For a kernel that drives an MXU explicitly: the results that it has not yet popped from that
  /// MXU.
  struct Queued {
    int64_t vregs = 0;
    Operation* by = nullptr;
    size_t block = 0;
  };
  std::map<int, Queued> mxu_queues;

  /// Call before writing to a view. If its buffer is part of a union, the contents of the union's
  /// other groups become undefined.
  void claimMemory(const RefView& view);

 private:
  std::unordered_map<void*, Tiles> values_;
  llvm::DenseMap<Value, Operand> buffers_;
};

/// The register file that holds values of this type.
Kind fileOf(Type type);

// Each lowers `op` and returns true, if it is of the kind named.
bool lowerElementwise(Lowering& lowering, Operation* op);
bool lowerAccess(Lowering& lowering, Operation* op);
bool lowerCopyOrSignal(Lowering& lowering, Operation* op);
bool lowerCreation(Lowering& lowering, Operation* op);
bool lowerMovement(Lowering& lowering, Operation* op);
bool lowerExplicitMxu(Lowering& lowering, Operation* op);
bool lowerRandom(Lowering& lowering, Operation* op);
bool lowerSubcoreOperation(Lowering& lowering, Operation* op);
bool lowerDebugging(Lowering& lowering, Operation* op);

/// Call at the end of a kernel.
void requireEmptyMxuQueues(const Lowering& lowering);

void lowerReduction(Lowering& lowering, vector::MultiDimReductionOp reduction);
void lowerMatmul(Lowering& lowering, tpu::MatmulOp matmul);

/// A vreg with the scalar's code in each element of `bits`.
Operand splat(Emitter& emitter, Operand scalar, int bits);
/// The mask that is all set if an `i1` scalar is true.
Operand splatMask(Emitter& emitter, Operand scalar);

}  // namespace tpusim::compiler
