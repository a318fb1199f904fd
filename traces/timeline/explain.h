// Puts into words what the simulator announces in numbers.
#pragma once

#include <functional>

#include "sim/events.h"
#include "traces/timeline/timeline.h"

namespace tpusim::traces {

/// Gives a phrase its number.
using Phrasebook = std::function<uint32_t(const std::string&)>;

/// A timeline with the program's lines and bundles, in which nothing has happened yet.
Timeline emptyTimeline(const isa::Program& program, const isa::Generation& chip);

IssuedBlock explain(const Timeline& timeline, const sim::BlockTiming& timing,
                    const Phrasebook& phrasebook);

/// Such as "in0 to VMEM".
std::string describe(const sim::Transfer& transfer);

/// What follows "waits for", when the landing of a copy ended the wait and when something else did.
std::string describeWait(const sim::Transfer& copy);
std::string describeWait(const isa::Program& program, const isa::Instruction& wait);

}  // namespace tpusim::traces
