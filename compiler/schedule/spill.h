#pragma once

#include "compiler/schedule/globals.h"
#include "compiler/schedule/pressure.h"

namespace tpusim::compiler {

/// Rewrites a block so that at most `capacity` of its own values in `file` are alive at a time. It
/// evicts the value that is needed latest. One that a load or a constant gave is made again; any
/// other is stored once, and loaded for each later stretch of uses.
void spill(isa::Block& block, isa::Kind file, int capacity, const Reservations& reservations,
           SpillArea& area);

}  // namespace tpusim::compiler
