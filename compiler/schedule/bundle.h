#pragma once

#include "compiler/schedule/globals.h"

namespace tpusim::compiler {

struct Bundles {
  std::vector<isa::Instruction> instructions;
  int cycles = 0;
  int busiest = 0;  ///< The cycles that its busiest slot or pipe alone would take.
};

/// Schedules a block whose values fit the registers, and assigns those registers.
///
/// Instructions are taken in order, and each goes into the earliest cycle that its operands, its
/// slot, its pipe and a register for its result allow, however far that is before those already
/// placed. Work therefore overlaps exactly as far as spare registers let it, and never spills more.
/// Empty cycles are dropped, since the chip's interlocks make them again.
Bundles bundle(const isa::Block& block, const RegisterSets& taken, const isa::Generation& chip,
               const Reservations& reservations, std::optional<isa::Cause> waived);

}  // namespace tpusim::compiler
