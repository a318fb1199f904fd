// Two backward data-flow analyses of a program: which instructions are needed at all, and which
// data affects control flow or addresses.
#pragma once

#include "isa/program.h"

namespace tpusim::compiler {

/// One more than the highest virtual register.
uint32_t registerCount(const isa::Program& program);

/// Removes the instructions whose results are never used by an instruction with an effect.
void removeDeadCode(isa::Program& program);

/// Sets `Buffer::is_control_input` and `Program::needs_values`. It follows back every value that a
/// branch, a wait, an address or a DMA depends on, treating each buffer as a single value.
void markControlInputs(isa::Program& program);

}  // namespace tpusim::compiler
