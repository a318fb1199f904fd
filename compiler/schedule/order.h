#pragma once

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// The lowering emits one operation after another, which would keep whole vectors alive. This turns
/// that into one tile after another, across operations.
///
/// It *pulls*: for each store in turn, it first emits what the store needs, the longest chain
/// first. And it *finishes*: after any instruction, it goes on to those users that end the life of
/// a value or that little else is missing for. Pulling alone would leave every MXU result waiting
/// for the store that wants it.
void order(isa::Block& block, const isa::Generation& chip);

}  // namespace tpusim::compiler
