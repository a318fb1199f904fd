#pragma once

#include <cstdint>
#include <functional>

#include "sim/events.h"

namespace tpusim::sim {

/// A copy, as it passes between a core and its DMA engine.
struct DmaRequest {
  Transfer transfer;
  int64_t* semaphore;
};

using DmaPort = std::function<void(const DmaRequest&)>;

}  // namespace tpusim::sim
