// References, traced back through their slices, reshapes and bitcasts to the buffer that they show.
#pragma once

#include "compiler/common/mlir.h"
#include "isa/buffer.h"

namespace tpusim::compiler {

/// The part of one axis of a buffer that a view covers.
struct ViewAxis {
  struct Term {
    Value value;
    int64_t times;
  };
  /// It starts at `offset` plus the sum of `terms` divided by `over`, which must come out whole.
  int64_t offset = 0;
  SmallVector<Term, 1> terms;
  int64_t over = 1;
  int64_t size = 1;
  Value dynamic_size;  ///< Replaces `size` if set.
  int64_t stride = 1;
  /// The axis of the view, or of the accessed vector, that this is; -1 if it was squeezed away.
  int shown_as = -1;
  /// In an access, its own index for this axis and that index's position; null if it has none.
  Value index;
  int index_position = -1;
};

struct RefView {
  /// An argument of the kernel, or an allocation.
  Value root;
  /// The root's, in the shape and the width that reshapes and bitcasts have given it.
  isa::Buffer buffer;
  /// One for each axis of the buffer.
  SmallVector<ViewAxis> axes;
  /// If the buffer's shape here takes in the padding of its last tiles: the shape without that.
  std::optional<Shape> unpadded;
};

/// The groups of a union take turns at the same memory.
struct UnionMember {
  int32_t number;
  int32_t group;
};
std::optional<UnionMember> unionMemberOf(Operation* allocation);

bool isAllocation(Operation* op);
/// Whether `op` gives another view of a reference.
bool isView(Operation* op);
/// The buffer of a root. It has no tiling before `tpu-tile-memory`.
isa::Buffer bufferOf(Value root);
/// Throws unless the kernel has been through `tpu-tile-memory`.
void requireTiles(func::FuncOp kernel);

/// `user` is blamed for a view that cannot be traced.
RefView viewOf(Value ref, Operation* user);

/// What a load or a store, of a vector or a scalar, touches.
struct Access {
  RefView view;
  Value value;  ///< Loaded or stored.
  bool is_store = false;
  Value mask;
};
/// Empty if `op` is not an access.
std::optional<Access> accessOf(Operation* op);

}  // namespace tpusim::compiler
