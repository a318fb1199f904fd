#pragma once

#include <optional>

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// List-schedules a block that has been ordered tile by tile, as if it had any number of registers,
/// and returns it in order of time. The spiller then sees what is idle for how long.
///
/// A forward pass gives each instruction the first cycle in which its operands are ready and its
/// slot is free, so later tiles fill the cycles in which earlier ones wait for an XLU or an MXU:
///
///     max0 sub0 max1 sub1 max2 sub2 ...   becomes   max0 max1 max2 sub0 max3 sub1 ...
///
/// That also starts loads, casts and pops long before they are needed. A backward pass therefore
/// sinks each instruction towards its users, unless it frees more registers than it takes.
///
/// An XLU instruction gets its unit, and its pop as an instruction of its own, so that a result in
/// flight takes no register.
isa::Block overlapped(const isa::Block& block, const isa::Generation& chip,
                      std::optional<isa::Cause> free_cause);

}  // namespace tpusim::compiler
