// The events that the simulator announces. Listeners only observe, so adding one cannot change a
// cycle count.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "isa/program.h"
#include "isa/topology.h"

namespace tpusim::sim {

struct CoreId {
  int chip = 0;  ///< Its number in the topology.
  int core = 0;

  auto operator<=>(const CoreId&) const = default;
};

/// Where a core was when something happened, for messages.
struct CoreLocation {
  std::string location;  ///< Such as "k.py:3".
  std::string context;   ///< Such as "in kernel 'k' on chip 0, core 0, during grid step (2)".

  std::string str() const { return "at " + location + ", " + context; }
};

/// What held a bundle back.
enum class Stall : uint8_t { kNone, kOperand, kPipe, kQueue, kStoreToLoad, kBranch, kSetup };

struct BundleIssue {
  int64_t offset;  ///< Cycles from the start of the block.
  /// The instruction that is charged with the cycles since the previous bundle: the one that
  /// stalled this bundle or, if none did, the one on the scarcest unit.
  uint32_t owner;
  Stall stall;
};

/// How a block issues from one state of the scoreboard.
struct BlockTiming {
  uint32_t block = 0;
  int64_t cycles = 0;
  std::vector<BundleIssue> bundles;
};

/// The queue in which a copy waits its turn. A chip has one of each of the first four, and one for
/// each link that leaves it.
enum class Path : uint8_t { kHbmRead, kHbmWrite, kOnChip, kHost, kIci, kDcn, kCount };

/// One copy. The times are cycles of the run, in rising order.
struct Transfer {
  CoreId from;
  CoreId to;
  /// The buffers and the instruction that started it. Null for a `Copy` task.
  const isa::Buffer* source = nullptr;
  const isa::Buffer* target = nullptr;
  const isa::Instruction* instruction = nullptr;
  bool reads_hbm = false;
  bool writes_hbm = false;
  bool crosses_to_host = false;  ///< Whether the source or the target is in the host's memory.
  int64_t bytes = 0;
  int64_t pieces = 0;  ///< How many contiguous pieces of HBM it reads or writes.
  /// The distance between the starts of two pieces, divided by the length of a piece.
  double stride_ratio = 1;
  Path path = Path::kOnChip;
  /// The links that it uses, all at once, from its first byte to its last. Empty for a copy within
  /// a chip.
  isa::Route route;

  int64_t start = 0;
  int64_t first_byte = 0;  ///< When it reached the head of its queue.
  int64_t last_byte = 0;   ///< When it left the queue.
  int64_t end = 0;         ///< When it landed.
};

/// Receives the events of one task. The cycles of a core's `blockRan` and `waited` events add up to
/// the time from the start of the launch to its `coreFinished`. Each core's events come in order,
/// but a core may run ahead of other cores and of its own copies.
class Listener {
 public:
  virtual ~Listener() = default;

  /// Whether the listener wants `blockIssued`, which is slower. Each core asks once.
  virtual bool followsBlocks() const { return false; }

  virtual void coreStarted(CoreId /*core*/, int64_t /*cycle*/) {}
  virtual void coreFinished(CoreId /*core*/, int64_t /*cycle*/) {}
  /// Called when a core finishes. For each axis of the grid, `extents` is one more than the highest
  /// index that the core ran.
  virtual void gridRan(const Index& /*extents*/) {}
  /// One run of a block. Runs and cores with equal timing mostly share the object.
  virtual void blockIssued(CoreId /*core*/, const std::shared_ptr<const BlockTiming>& /*timing*/,
                           int64_t /*start*/) {}
  /// Runs with equal timing are announced together, some time after they happened.
  virtual void blockRan(CoreId /*core*/, const BlockTiming& /*timing*/, int64_t /*runs*/) {}
  /// The core was blocked at the wait that ends `block`.
  virtual void waited(CoreId /*core*/, uint32_t /*block*/, int64_t /*start*/, int64_t /*cycles*/) {}
  /// A copy has landed. If the run ends first, its remaining times are given as the end of the run.
  virtual void transferEnded(const Transfer& /*transfer*/) {}
  virtual void warned(const Warning& /*warning*/) {}
  /// A chip's HBM was busy without a break, with copies within the chip.
  virtual void hbmWasBusy(int /*chip*/, int64_t /*start*/, int64_t /*cycles*/) {}
};

}  // namespace tpusim::sim
