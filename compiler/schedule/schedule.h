// The `schedule` folder turns a program with virtual registers into bundles with the chip's
// registers. A *bundle* is the instructions that issue in one cycle. The steps are below, and each
// takes nearly linear time in the size of a block:
//
//   1. jobs.h     gives the work of all the block's dots to the MXUs,
//   2. order.h    puts each block in an order that keeps few values alive,
//   3. globals.h  gives registers, or memory, to the values that cross blocks,
//   4. overlap.h  lets later tiles fill the cycles in which earlier ones wait,
//   5. spill.h    spills until the other values fit, and
//   6. bundle.h   puts each instruction in the first cycle that has a slot and a register for it.
//
// The last two steps may run a few times for one block, with different numbers of registers, and
// the shortest result is kept.
//
// For example, take `out[...] = x[...] * 2` on two vregs, and a chip with one load slot and a
// latency of one cycle:
//
//     as lowered      ordered by tile      bundled
//     a = load x0     a = load x0          0  v0 = load x0
//     b = load x1     c = a * 2            1  v0 = v0 * 2    | v1 = load x1
//     c = a * 2       store c              2  store v0       | v1 = v1 * 2
//     d = b * 2       b = load x1          3  store v1
//     store c         d = b * 2
//     store d         store d
//
// The lowered order keeps a whole vector alive at once, which for a real block is far more vregs
// than the chip has. Ordering by tile needs only one register. Bundling then regains the overlap,
// as far as there are registers for it.
#pragma once

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// Schedules a program, unless it is scheduled already. If `cycles` is given, the expected cycles
/// of one run of each block are added to it.
isa::Program schedule(isa::Program program, const isa::Generation& chip, int64_t* cycles = nullptr);

}  // namespace tpusim::compiler
