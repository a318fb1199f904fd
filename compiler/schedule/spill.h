// The spiller. It runs on one block at a time, before registers are assigned, and uses Belady's
// rule: when the registers are full, it evicts the value whose next use is furthest away. With two
// registers:
//
//     a = load x          a = load x
//     b = a + 1           b = a + 1
//     c = b * b           c = b * b        `a` is used later than `b`, so it gives up its register
//     d = b + c           d = b + c
//     e = d + a           a2 = load x      it came from a load, so it needed no store
//                         e = d + a2
#pragma once

#include "compiler/schedule/globals.h"
#include "compiler/schedule/pressure.h"

namespace tpusim::compiler {

/// Rewrites a block so that at most `capacity` of its local values in `file` are alive at a time.
/// An evicted value that came from a load or a constant is recomputed. Any other is stored to the
/// spill area once, and reloaded whenever it is needed again.
void spill(isa::Block& block, isa::Kind file, int capacity, const Reservations& reservations,
           SpillArea& area);

}  // namespace tpusim::compiler
