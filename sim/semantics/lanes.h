// The instructions that only a SparseCore's vector subcore has: those that work across its lanes,
// and its loads and stores.
#pragma once

#include "sim/semantics/shuffles.h"
#include "sim/state/core_state.h"

namespace tpusim::sim {

/// Sets lane i to hexadecimal digit i of `digits`.
void spreadDigits(uint64_t digits, Destination out);
void permuteLanes(const uint32_t* values, const uint32_t* numbers, int lanes, Destination out);
/// Executes a scan or a sort; see `isa::isScan`.
void scanLanes(const isa::Instruction& scan, const uint32_t* values, const uint32_t* mask,
               Destination out);

/// Adjacent lanes that reach adjacent elements of one row of a buffer.
struct LaneRun {
  int lane;
  int count;
  Index first;
  /// False for a lane whose element is outside the buffer, or outside the box of its instruction.
  bool is_inside;
};

/// The memory that a load or a store reaches. In an indexed load of positions 4, 5, 6 and 0, lanes
/// 0 to 2 are one run and lane 3 is another.
struct LaneAccess {
  Box box;
  boost::container::small_vector<LaneRun, 2> runs;

  /// Describes an element that is out of bounds, such as "element 130 of x[2:3, 0:128] of
  /// f32[8,128]". Empty if all the runs are in bounds.
  std::string out_of_bounds;
};

/// Finds the memory that an access reaches. A null `mask` selects every lane. If `positions` is
/// null, the lanes take consecutive elements.
LaneAccess laneAccessOf(const isa::Instruction& access, CoreView core, const uint32_t* mask,
                        const uint32_t* positions);

/// Adds codes of `format` to elements along the last axis of a box.
void addTo(const Box& box, const Index& first, int count, isa::Format format,
           const uint32_t* codes);

}  // namespace tpusim::sim
