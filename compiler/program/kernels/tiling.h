// How a fusion's loops are cut. A *block* is what one step of the grid has in VMEM, and a *tile* is
// what straight-line code works on. Loops inside the kernel take a block tile by tile, so blocks
// can be large enough for HBM while the code stays short.
//
// If the block size does not divide a loop's length, the last block is moved back so that it
// overlaps the previous one. Every block then has the full size and lies inside its arrays.
#pragma once

#include "compiler/program/fuse/iteration.h"

namespace tpusim::program {

struct Tiling {
  /// The block size and the tile size of each loop variable. Only the variables that lie in vregs
  /// (see `Plane`) have tiles larger than 1.
  Sizes blocks;
  Sizes tiles;
  /// The variables that loop, the outermost first.
  SmallVector<int> order;
  /// How many tiles one loop iteration may take, so that small tiles overlap in time.
  int64_t unroll = 1;
  /// Whether the work after the dot is software-pipelined: it runs one tile behind, in parallel
  /// with the MXU's work on the next tile.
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
  bool is_on_host;

  /// The variables along the last two axes of its buffer: those of the plane, in the order that
  /// the array has them.
  Plane bufferPlane() const;
  /// The variables along all the axes of its buffer.
  SmallVector<int> bufferAxes(const Tiling& tiling) const;
  /// How many of the array's elements `count` indices of a variable cover.
  int64_t extentOf(int variable, int64_t count) const;
};

/// The tilings that are worth simulating, the most promising first. A rough estimate of the cycles
/// selects them. That estimate never appears in a result.
SmallVector<Tiling, 0> candidateTilings(const Iteration& iteration, ArrayRef<Port> ports,
                                        const isa::Generation& chip);

}  // namespace tpusim::program
