// The `memory` folder is about the kernel's buffers. Its parts:
//
//     ref_view.h           traces a reference back to its buffer
//     retype.h             handles reshapes and bitcasts of references
//     tile_memory.cc       gives each buffer the tiles that Mosaic would
//     capacity.h           checks that the buffers fit in VMEM, SMEM and HBM
//     check_alignment.cc   refuses the accesses that Mosaic would
//     divisibility.h       proves that dynamic indices are aligned
//
// This header describes a reference as a box of a buffer, after all its slices, reshapes and
// bitcasts.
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
  /// The start is `offset + sum(terms) / over`. The division must be exact.
  int64_t offset = 0;
  SmallVector<Term, 1> terms;
  int64_t over = 1;
  int64_t size = 1;
  Value dynamic_size;  ///< Replaces `size` if set.
  int64_t stride = 1;
  /// The corresponding axis of the view or of the accessed vector, or -1 if the axis was squeezed
  /// away.
  int shown_as = -1;
  /// For a load or a store, its index operand for this axis and that operand's position. Null if it
  /// has none.
  Value index;
  int index_position = -1;
};

struct RefView {
  /// An argument of the kernel, or an allocation.
  Value root;
  /// The root's buffer, in the shape and the element width that reshapes and bitcasts have given
  /// it.
  isa::Buffer buffer;
  /// One for each axis of the buffer.
  SmallVector<ViewAxis> axes;
  /// Set if `buffer`'s shape includes the padding of its last tiles: the shape without that
  /// padding.
  std::optional<Shape> unpadded;
};

/// Identifies an allocation in a union. The groups of a union share the same memory, and only one
/// is in use at a time.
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

/// Traces a reference to its buffer. If that is not possible, the error is reported at `user`.
RefView viewOf(Value ref, Operation* user);

/// What a load or a store, of a vector or a scalar, touches.
struct Access {
  RefView view;
  Value value;  ///< The value that is loaded or stored.
  bool is_store = false;
  Value mask;
};
/// Empty if `op` is not an access.
std::optional<Access> accessOf(Operation* op);

}  // namespace tpusim::compiler
