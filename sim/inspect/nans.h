// Finds a NaN that a line of source makes from values that have none.
//
// Only what leaves a line counts, so a NaN that the line itself drops with a select is no alarm.
// From such a NaN the search goes back through the line's operations, to one whose operands have
// none there. If every way back ends at another line or at a load, the line has only passed it on.
// Padding and undefined elements are never looked at.
#pragma once

#include "sim/inspect/value_table.h"

namespace tpusim::sim {

/// `variables` are those that the block has just computed. Throws a fault for the first such NaN.
void checkForNans(const isa::DebugInfo& info, std::span<const uint32_t> variables,
                  ValueTable& values);

/// Such as "1.5", "-3" or "true". One that is undefined is "--", and one that is unknown "?".
std::string textOf(Element element, isa::Format format, bool is_mask = false);

}  // namespace tpusim::sim
