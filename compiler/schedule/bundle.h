#pragma once

#include "compiler/schedule/globals.h"

namespace tpusim::compiler {

struct Bundles {
  std::vector<isa::Instruction> instructions;
  int cycles = 0;
  int busiest = 0;  ///< A lower bound on `cycles`, from the busiest slot or pipe.
};

/// Schedules a block whose values fit the registers, and assigns those registers.
///
/// Instructions are taken in order. Each goes into the earliest cycle in which its operands are
/// ready, its slot and pipe are free, and a register is free for its result. That cycle may be well
/// before instructions that were placed earlier. Work therefore overlaps exactly as far as the
/// spare registers allow, and no further spills arise. Empty cycles are dropped, since the chip's
/// interlocks recreate them.
Bundles bundle(const isa::Block& block, const RegisterSets& taken, const isa::Generation& chip,
               const Reservations& reservations, std::optional<isa::Cause> free_cause);

}  // namespace tpusim::compiler
