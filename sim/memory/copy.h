// Moves the data of a DMA.
#pragma once

#include <functional>

#include "sim/memory/box.h"

namespace tpusim::sim {

/// Calls a function once with 0 and once with 1, possibly on two threads, and returns when both
/// calls have.
using InHalves = std::function<void(const std::function<void(int half)>&)>;

/// Copies one box to another. The boxes must have the same number of elements, and must not include
/// padding. Elements that no store produced get `site` as their origin. If `in_halves` is given, a
/// large copy is split in two with it.
void copy(const Box& source, const Box& target, uint32_t site, const InHalves& in_halves = {});

}  // namespace tpusim::sim
