#pragma once

#include "compiler/schedule/globals.h"

namespace tpusim::compiler {

/// Schedules a block whose values fit the registers, and assigns those registers.
///
/// Instructions are taken in order, and each goes into the earliest cycle that its operands, its
/// slot, its pipe and a register for its result allow, however far that is before those already
/// placed. Work therefore overlaps exactly as far as spare registers let it, and never spills more.
/// Empty cycles are dropped, since the chip's interlocks make them again.
void bundle(isa::Program& program, size_t block, const isa::Generation& chip, const Reservations& reservations);

}  // namespace tpusim::compiler
