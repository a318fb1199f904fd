#pragma once

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// The lowering emits one operation after another, which would keep whole vectors alive. This turns
/// that into one tile after another, across operations.
///
/// It combines two rules. *Pulling* takes each store in turn and first emits everything that the
/// store needs, the longest chain first. *Finishing* follows any instruction with those of its
/// users that end the life of a value, or that lack only a few operands. With pulling alone, every
/// MXU result would wait in a register for the store that needs it.
void order(isa::Block& block, const isa::Generation& chip);

}  // namespace tpusim::compiler
