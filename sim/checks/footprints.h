// The loads and stores of a block, merged into stretches of memory.
//
// Nothing synchronises inside a block, so the race checker may see its accesses in any order. It
// then works for each stretch, and not for each of the instructions that an array unrolls to.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "isa/program.h"

namespace tpusim::sim {

/// The first line, or element of SMEM, and the one after the last.
using Stretch = std::pair<int64_t, int64_t>;

/// Sorts them, and joins those that meet.
void normalize(std::vector<Stretch>& stretches);

/// Accesses are alike if they have the same buffer, direction, site and base. For the first of each
/// kind in a buffer that `is_watched`, this gives what they all touch, as offsets from that base.
std::unordered_map<const isa::Instruction*, std::vector<Stretch>> footprintsOf(
    const isa::Block& block, const std::function<bool(uint32_t buffer)>& is_watched);

}  // namespace tpusim::sim
