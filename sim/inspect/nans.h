// Finds a NaN that a line of source makes from values that have none.
//
// Only a value that another line uses is checked, so a NaN that the line itself drops with a select
// raises no alarm. From a NaN, the search walks back through the line's operations until it finds
// one whose operands have no NaN at that element. If every path ends at another line or at a load,
// this line only passed the NaN on. Padding and undefined elements are ignored.
#pragma once

#include "sim/inspect/value_table.h"

namespace tpusim::sim {

/// Checks the variables that a block has just computed, and throws a fault for the first new NaN.
void checkForNans(const isa::DebugInfo& info, std::span<const uint32_t> variables,
                  ValueTable& values);

/// Such as "1.5", "-3" or "true". One that is undefined is "--", and one that is unknown "?".
std::string textOf(Element element, isa::Format format, bool is_mask = false);

}  // namespace tpusim::sim
