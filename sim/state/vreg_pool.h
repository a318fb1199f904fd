#pragma once

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <vector>

#include "isa/instruction.h"
#include "sim/memory/memory.h"

namespace tpusim::sim {

/// A pointer to the words of one vreg. Registers and queues pass these pointers on, and do not copy
/// the words.
using Vreg = uint32_t*;
using VregQueue = std::deque<Vreg>;

/// Allocates the vregs of a core. The vreg that was freed last is reused first, while it is still
/// in the host's cache.
class VregPool {
 public:
  explicit VregPool(int sublanes) : sublanes_(sublanes) {}

  int sublanes() const { return sublanes_; }
  size_t words() const { return size_t{isa::TensorCore::kLanes} * sublanes_; }

  Vreg take() {
    if (free_.empty()) {
      Vreg fresh = owned_.emplace_back(allocateAligned<uint32_t>(words())).get();
      std::fill_n(fresh, words(), kPoison);
      return fresh;
    }
    Vreg vreg = free_.back();
    free_.pop_back();
    return vreg;
  }
  void release(Vreg vreg) { free_.push_back(vreg); }

 private:
  int sublanes_;
  std::vector<hwy::AlignedFreeUniquePtr<uint32_t[]>> owned_;
  std::vector<Vreg> free_;
};

/// The 128 words of a sublane.
template <typename Word>
Word* sublaneOf(Word* vreg, int sublane) {
  return vreg + ptrdiff_t{sublane} * isa::TensorCore::kLanes;
}

}  // namespace tpusim::sim
