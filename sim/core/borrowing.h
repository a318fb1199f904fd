// Which loads need not copy. Most of a kernel's loads are of its inputs, which no instruction
// writes, so the register can simply point into VMEM.
#pragma once

#include <vector>

#include "isa/program.h"

namespace tpusim::sim {

/// By position, whether the instruction is a load whose lines stay as they are for as long as its
/// register holds them. Only a copy or another core can write to a buffer that the block does not,
/// and neither happens within a block; so the register must be written again before the end.
std::vector<bool> loadsThatMayBorrow(const isa::Block& block);

}  // namespace tpusim::sim
