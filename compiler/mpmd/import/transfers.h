// Where an assign meets an unassign, a value either stays on its mesh or is transferred.
#pragma once

#include "compiler/mpmd/edit.h"

namespace tpusim::mpmd {

/// Joins the two ends within one block. Feed it the block's operations in order.
class TransferBuilder {
 public:
  explicit TransferBuilder(Block& block);

  /// Call for each operation before anything else is done with it.
  void pass(Operation* op) { ahead_.erase(op); }
  /// Whether `source` has that type already, or the block transfers it there.
  bool isAvailable(Value source, Type type) const;
  /// `source` as `type`, valid at `place`, by a transfer that exists if possible.
  Value obtain(Value source, Type type, Operation* place);
  /// Replaces `assign`, whose operand is an unassign of `source` or stands for one. If that is
  /// assigned to several meshes, the value is relayed from each to the next in the natural order of
  /// their names (m1, m2, m10), which suits a pipeline and spares the source's links.
  void replace(AssignOp assign, Value source);

 private:
  void relay(Value unassigned, Value source, Operation* place);

  Block& block_;
  /// By source and type.
  DenseMap<std::pair<Value, Type>, Value> copies_;
  /// Transfers that `pass` has yet to see.
  DenseSet<Operation*> ahead_;
  DenseSet<Value> relayed_;
};

/// The function's body and those of its loops.
SmallVector<Block*> placeableBlocks(FuncOp function);

}  // namespace tpusim::mpmd
