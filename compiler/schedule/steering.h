// What a program's instructions are needed for.
#pragma once

#include "isa/program.h"

namespace tpusim::compiler {

/// One more than the highest virtual register.
uint32_t registerCount(const isa::Program& program);

/// Drops the instructions that nothing but other such instructions depends on.
void removeDeadCode(isa::Program& program);

/// Sets `Buffer::steers` and `Program::needs_values`, by following back every value that a branch,
/// a wait, an address or a DMA depends on. It does not tell the parts of a buffer apart.
void markSteering(isa::Program& program);

}  // namespace tpusim::compiler
