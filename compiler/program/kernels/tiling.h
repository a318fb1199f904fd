// How a fusion's loops are cut. A *block* is what one step of the grid has in VMEM, and a *tile* is
// what straight-line code works on. Loops inside the kernel take a block tile by tile, so blocks
// can be large enough for HBM while the code stays short.
//
// A block that does not divide its variable is moved back at the end, to overlap the one before. So
// every block is whole and lies inside its arrays.
#pragma once

#include "compiler/program/fuse/iteration.h"

namespace tpusim::program {

struct Tiling {
  /// Both by variable. Only the variables of the planes have tiles larger than 1.
  Sizes blocks;
  Sizes tiles;
  /// The variables that loop, the outermost first.
  SmallVector<int> order;
  /// How many tiles may share a trip, so that small ones overlap.
  int64_t unroll = 1;
  /// Whether what follows the dot runs a tile behind it, and so beside the MXU's work.
  bool overlaps_epilogue = false;

  int64_t tileOf(int variable) const { return variable == kNoVariable ? 1 : tiles[variable]; }
};

/// An array that a kernel copies, block by block.
struct Port {
  Value array;
  Position at;
  Plane plane;
  bool is_output;
  bool is_in_vmem;

  /// The variables along the last two axes of its buffer: those of the plane, in the order that
  /// the array has them.
  Plane bufferPlane() const;
  /// The variables along all the axes of its buffer.
  SmallVector<int> bufferAxes(const Tiling& tiling) const;
  /// How many of its elements `count` indices of a variable come to.
  int64_t extentOf(int variable, int64_t count) const;
};

/// The tilings that are worth timing, the most promising first. A rough count of cycles picks them,
/// and is in no result.
SmallVector<Tiling, 0> candidateTilings(const Iteration& iteration, ArrayRef<Port> ports,
                                        const isa::Generation& chip);

}  // namespace tpusim::program
