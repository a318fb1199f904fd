// From virtual registers to bundles. Each step is near-linear in the size of a block:
//
//   1. jobs.h     gives the work of all the block's dots to the MXUs,
//   2. order.h    puts each block in an order that keeps few values alive,
//   3. globals.h  gives registers, or memory, to the values that cross blocks,
//   4. overlap.h  lets later tiles fill the cycles in which earlier ones wait,
//   5. spill.h    spills until the other values fit, and
//   6. bundle.h   puts each instruction in the first cycle that has a slot and a register for it.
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
