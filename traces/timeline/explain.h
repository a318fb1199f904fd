// Turns the simulator's events into the descriptions that a timeline shows.
#pragma once

#include <functional>

#include "sim/events.h"
#include "traces/timeline/timeline.h"

namespace tpusim::traces {

/// Returns the index of a description in `Timeline::phrases`, adding it if it is new.
using PhraseNumbering = std::function<uint32_t(const std::string&)>;

/// A timeline with the program's lines and bundles, in which nothing has happened yet.
Timeline emptyTimeline(const isa::Program& program, const isa::Generation& chip);

/// Adds to a block's timing the reason for each stall.
IssuedBlock explain(const Timeline& timeline, const sim::BlockTiming& timing,
                    const PhraseNumbering& number_phrase);

/// Describes a copy, such as "in0 to VMEM".
std::string describe(const sim::Transfer& transfer);

/// The text after "waits for". The first form is for a wait that the landing of a copy ended, and
/// the second for any other.
std::string describeWait(const sim::Transfer& copy);
std::string describeWait(const isa::Program& program, const isa::Instruction& wait);

}  // namespace tpusim::traces
