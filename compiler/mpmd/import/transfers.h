// An `mpmd.unassign` takes a value off its mesh, and an `mpmd.assign` puts it on one. Where an
// assign uses an unassign, the pair is removed if both have the same mesh, and otherwise becomes a
// transfer.
#pragma once

#include "compiler/mpmd/edit.h"

namespace tpusim::mpmd {

/// Replaces such pairs within one block, reusing transfers where it can. It must see the block's
/// operations in order.
class TransferBuilder {
 public:
  explicit TransferBuilder(Block& block);

  /// Call for each operation before anything else is done with it.
  void pass(Operation* op) { ahead_.erase(op); }
  /// Whether `source` has that type already, or the block transfers it there.
  bool isAvailable(Value source, Type type) const;
  /// Returns `source` on the mesh of `type`, available at `place`. It reuses an existing transfer
  /// if possible.
  Value obtain(Value source, Type type, Operation* place);
  /// Replaces `assign`, whose operand is `source` without its mesh. If that value is assigned to
  /// several meshes, it is relayed from each mesh to the next, in the natural order of their names
  /// (m1, m2, m10). That suits a pipeline, and spares the links of the source.
  void replace(AssignOp assign, Value source);

 private:
  void relay(Value unassigned, Value source, Operation* place);

  Block& block_;
  /// The transfers that exist, by their source and their result type.
  DenseMap<std::pair<Value, Type>, Value> copies_;
  /// Transfers that `pass` has yet to see.
  DenseSet<Operation*> ahead_;
  DenseSet<Value> relayed_;
};

/// The function's body and those of its loops.
SmallVector<Block*> placeableBlocks(FuncOp function);

}  // namespace tpusim::mpmd
