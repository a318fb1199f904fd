// The ends of a DMA: rectangular parts of buffers, paired element by element in row-major order.
#pragma once

#include <cstdint>

#include "sim/memory/memory.h"

namespace tpusim::sim {

struct Box {
  Storage* storage;
  Index start;
  Shape size;

  bool inBounds() const;
  /// How many contiguous stretches it makes in the buffer's tiled layout.
  int64_t pieces() const;
  /// Such as "x[8:16, 0:128] of f32[64,128]".
  std::string str() const;
};

/// The boxes must be in bounds and equally large. Elements that no store produced get `site` as
/// their origin.
void copy(const Box& source, const Box& target, uint32_t site);

}  // namespace tpusim::sim
