// What the simulator announces. Listeners only watch, so adding one cannot change a cycle.
#pragma once

#include <cstdint>
#include <vector>

#include "isa/program.h"

namespace tpusim::sim {

/// What held a bundle back.
enum class Stall : uint8_t { kNone, kOperand, kPipe, kQueue, kStoreToLoad, kBranch };

struct BundleIssue {
  int64_t offset;  ///< Cycles from the start of the block.
  /// The instruction that stalled it, or else its most telling one. It owns the cycles since the
  /// bundle before.
  uint32_t owner;
  Stall stall;
};

/// How a block issues from one state of the scoreboard.
struct BlockTiming {
  uint32_t block = 0;
  int64_t cycles = 0;
  std::vector<BundleIssue> bundles;
};

struct Transfer {
  const isa::Buffer* source;
  const isa::Buffer* target;
  int64_t bytes;
  int64_t pieces;  ///< Contiguous stretches of HBM.
  int64_t start;   ///< The cycle in which the core started it.
};

/// The cycles of `blockRan` and `waited` add up to those of the launch.
class Listener {
 public:
  virtual ~Listener() = default;

  /// Runs with equal timing are announced together, some time after they happened.
  virtual void blockRan(const BlockTiming& /*timing*/, int64_t /*runs*/) {}
  /// The core stood at the wait that ends `block`.
  virtual void waited(uint32_t /*block*/, int64_t /*start*/, int64_t /*cycles*/) {}
  virtual void transferEnded(const Transfer& /*transfer*/, int64_t /*end*/) {}
  virtual void warned(const Warning& /*warning*/) {}
  /// HBM moved data without a pause.
  virtual void hbmWasBusy(int64_t /*start*/, int64_t /*cycles*/) {}
};

}  // namespace tpusim::sim
