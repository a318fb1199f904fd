#pragma once

#include <optional>

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// Software pipelining for a block that has been ordered tile by tile.
///
/// In that order, a tile's wait for an XLU or an MXU lies between two neighbouring instructions, so
/// the spiller does not see it, and the registers that wait hold up the next tiles. This delays
/// what follows each wait by as many tiles as pass meanwhile:
///
///     max0 sub0 max1 sub1 max2 sub2 ...   becomes   max0 max1 max2 sub0 max3 sub1 ...
///
/// The spiller then sees what is idle for how long. An XLU instruction gets its unit, and its pop
/// as an instruction of its own, so that a result in flight takes no register.
isa::Block skewed(const isa::Block& block, const isa::Generation& chip,
                  std::optional<isa::Cause> waived);

}  // namespace tpusim::compiler
