// The values of one MXU.
#pragma once

#include <hwy/aligned_allocator.h>

#include <array>

#include "isa/format.h"
#include "sim/core/vreg_pool.h"

namespace tpusim::sim {

class Mxu {
 public:
  /// A vreg for each 128 columns of the array. The second may be null.
  using Row = std::array<const uint32_t*, 2>;

  Mxu(int side, VregPool& pool);

  /// Returns false if the staged weights are already full.
  [[nodiscard]] bool push(isa::Format format, Row vregs, bool transposed);
  void latch();
  /// Queues the results by rows, and within a row of vregs by columns.
  void multiply(isa::Format format, Row vregs, VregQueue& results);

 private:
  /// Only the part that was pushed takes part in a product; the rest of the array counts as zero.
  struct Weights {
    hwy::AlignedFreeUniquePtr<float[]> panels;
    int pushed = 0;
    int depth = 0;
    int columns = 0;
  };

  float& staged(int row, int column);

  int side_;
  VregPool* pool_;
  Weights staged_;
  Weights current_;
  hwy::AlignedFreeUniquePtr<float[]> left_;
};

}  // namespace tpusim::sim
