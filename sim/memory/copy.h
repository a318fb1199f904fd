// Moves the data of a DMA.
#pragma once

#include <functional>

#include "sim/memory/box.h"

namespace tpusim::sim {

/// Calls its argument with 0 and with 1, maybe at once, and returns when both calls have.
using InHalves = std::function<void(const std::function<void(int half)>&)>;

/// The boxes must be without padding and equally large. Elements that no store produced get `site`
/// as their origin. A large copy goes `in_halves`, if that is given.
void copy(const Box& source, const Box& target, uint32_t site, const InHalves& in_halves = {});

}  // namespace tpusim::sim
