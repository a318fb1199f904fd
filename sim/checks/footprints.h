// Merges the loads and stores of a block into ranges of addresses.
//
// Nothing synchronises inside a block, so the race checker may see the block's accesses in any
// order. It can then do its work once for each range, and not for each of the many instructions
// that an array unrolls to.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "isa/program.h"

namespace tpusim::sim {

/// A half-open range of lines of VMEM, or of elements of SMEM.
using AddressRange = std::pair<int64_t, int64_t>;
using AddressRanges = boost::container::small_vector<AddressRange, 1>;

/// Adds a range, and merges it with the last one if it continues that.
void append(AddressRanges& ranges, const AddressRange& next);
/// Sorts the ranges, and merges those that touch or overlap.
void normalize(AddressRanges& ranges);

/// Groups the accesses to watched buffers by buffer, direction, site and base register. Maps the
/// first access of each group to the ranges that the whole group touches, as offsets from that
/// base.
std::unordered_map<const isa::Instruction*, AddressRanges> footprintsOf(
    const isa::Block& block, const std::function<bool(uint32_t buffer)>& is_watched);

}  // namespace tpusim::sim
