// Finds the loads that need not copy their data. Most of a kernel's loads read its inputs, which no
// instruction writes, so the register can point straight into VMEM. We say that such a load
// *borrows* the lines.
#pragma once

#include <vector>

#include "isa/program.h"

namespace tpusim::sim {

/// For each instruction of the block, whether it is a load that may borrow. Two things must hold.
/// The block must not write to the buffer, and it must overwrite the register before it ends,
/// because between blocks a copy or another core may change the buffer.
std::vector<bool> loadsThatMayBorrow(const isa::Block& block);

}  // namespace tpusim::sim
