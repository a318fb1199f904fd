// From virtual registers to bundles. Each step is near-linear in the size of a block:
//
//   1. order.h     puts each block in an order that keeps few values alive,
//   2. globals.h   gives registers, or memory, to the values that cross blocks,
//   3. skew.h      overlaps the tiles of a block, where they wait for long latencies,
//   4. spill.h     spills until the other values fit, and
//   5. bundle.h    puts each instruction in the first cycle that has a slot and a register for it.
//
// The last two may run a few times for a block, at different register pressures.
#pragma once

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// Does nothing to a program that is already scheduled. Adds to `cycles`, if given, what it expects
/// one run of each block to take.
isa::Program schedule(isa::Program program, const isa::Generation& chip, int64_t* cycles = nullptr);

}  // namespace tpusim::compiler
