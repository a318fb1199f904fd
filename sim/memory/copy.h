// Moves the data of a DMA.
#pragma once

#include "sim/memory/box.h"

namespace tpusim::sim {

/// The boxes must be without padding and equally large. Elements that no store produced get `site`
/// as their origin.
void copy(const Box& source, const Box& target, uint32_t site);

}  // namespace tpusim::sim
