// The race checker. It finds two uses of the same memory, at least one of them a write, that no
// synchronisation orders. For example:
//
//     copy.start()       the DMA may write buf at any time from here ...
//     x = buf[...]       so this load races with it
//     copy.wait()        ... to here
//     y = buf[...]       this load is ordered after the write
//
// The checker uses only the happens-before relation (see ordering.h), never the order in which
// things finished in this run. No two cores load and store in the same memory, so every race
// involves a copy. A new copy is checked against earlier copies, and against the receiver's last
// load and store of each line. A load or a store is checked against the copies that its core does
// not know to have ended.
//
// Two kinds of such pairs are harmless, and kernels that ship have both:
//
//   - Two writes of the same bytes. Whichever lands last, the memory ends the same. A copy's data
//     moves as it starts, so the second write is harmless if it changes nothing.
//   - A core refills a buffer from the array that it is still writing that buffer back to. JAX's
//     `emit_pipeline` does so for every window that is both an input and an output. It is assumed
//     that the engine has read the buffer before the new data arrives from HBM.
//
// On SparseCores there are three more:
//
//   - Two copies that add. They are atomic.
//   - Two rows of one scatter. It is assumed that the later wins.
//   - A write that changes nothing, against a read. Subcores often all fill the same shared buffer
//     with the same data, and each reads it once its own copy has landed.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "sim/checks/footprints.h"
#include "sim/checks/line_table.h"
#include "sim/checks/ordering.h"

namespace tpusim::sim {

/// One end of a copy: its memory, and the semaphore that says when the copy is done with that.
struct CopyEnd {
  HeldBox memory;
  const int64_t* semaphore;  ///< Null for the source of a local copy.
  int owner;
  int64_t amount;
  bool is_whole;
};

struct RacePolicy {
  Races races;
  /// Without values, two unordered writes may or may not be a race, and get a warning.
  bool has_values;
  std::function<void(Warning)> warn;
};

/// Cores are numbered by their position in the launch. A method that finds a race throws or warns,
/// as the policy says.
class RaceChecker {
 public:
  RaceChecker(const isa::Program& program, std::vector<CoreId> cores, RacePolicy policy);

  /// Whether the loads and stores of this buffer must be passed to `access`. Only the buffers that
  /// the kernel itself copies need that, because the grid's pipeline orders its own copies
  /// correctly.
  bool watches(uint32_t buffer) const { return watched_[buffer]; }
  /// Whether anything has told `core` that `other` has entered the kernel.
  bool knowsOf(int core, int other) const { return order_.clockOf(core)[other] > 0; }

  /// Its memory grows with the square of the cores that hear of each other.
  int64_t bytesOfClocks() const { return order_.bytesOfClocks(); }

  /// Checks loads or stores of a range of a buffer. `instruction` is one of them, and represents
  /// them all.
  void access(int core, const isa::Instruction& instruction, uint32_t buffer, AddressRange range);
  /// The buffer's memory is about to be reused for another buffer, so no copy may still be using
  /// it.
  void discard(int core, const isa::Instruction& instruction);
  /// Call after the accesses of each block.
  void endBlock() {
    if (!overwrites_.empty()) checkOverwrites();
  }
  /// Call before the copy's data moves.
  void started(int core, const CopyEnd& source, const CopyEnd& target, const isa::Instruction& dma,
               StreamPart part = {});
  void signalled(int core, int owner, const int64_t* semaphore, int64_t amount);
  void waited(int core, const int64_t* semaphore, int64_t amount);

 private:
  /// A copy's reading of its source, or its writing of its target.
  struct Use {
    std::shared_ptr<TrackedCopy> copy;
    bool writes;

    const HeldBox& memory() const;
    /// The address ranges that it touches. Not available for HBM.
    const AddressRanges& ranges() const;
    bool isOverFor(const VectorClock& clock) const;
  };
  struct Access {
    uint32_t epoch = 0;
    uint32_t site = 0;
    int core = 0;
  };
  /// The recent uses of one buffer of one core.
  struct History {
    /// For each line, the number of copies that read it and the number that write it, counting only
    /// those that the core does not know to have ended.
    std::array<LineTable<int32_t>, 2> users;
    /// For each line, its last load, and its last store, if other cores can write to it.
    std::array<LineTable<Access>, 2> accesses;
    /// A spatial index of the uses. The buffer is divided into cells, each the size of the first
    /// box that was copied, and numbered in row-major order. `uses` is keyed by the first cell that
    /// a use touches, and no use extends more than `reach` cells beyond that. A block of a grid is
    /// then compared only with the uses of its own cell, whichever way the grid runs.
    Shape cell;
    std::multimap<int64_t, Use> uses;
    int64_t reach = 0;

    /// The first and the last cell that a box has any part of.
    std::pair<int64_t, int64_t> cellsOf(const Box& box);
  };
  /// A store to memory that a copy may still be writing, and what the memory held before it.
  struct Overwrite {
    const isa::Instruction* store;
    Use use;
    std::span<const uint32_t> memory;
    std::vector<uint32_t> before;
  };
  using UseRange = std::ranges::subrange<std::multimap<int64_t, Use>::iterator>;

  uint32_t numberOf(const Box& box) const;
  History& historyOf(const HeldBox& memory) {
    return histories_[memory.core][numberOf(memory.box)];
  }
  /// Copies of one channel land in order; see ordering.h.
  std::optional<int> channelOf(int core, const CopyEnd& target) const;
  /// The uses that may overlap this one. It includes all that do.
  UseRange usesNear(const Use& use);
  /// Checks a use against earlier ones. `is_starting` says that the copy's data has not moved yet,
  /// so it can still be compared with what the memory holds.
  void check(const Use& use, bool is_starting);
  void checkAccesses(const Use& use, bool is_starting);
  void checkOverwrites();
  /// Whether a copy is known to write the same bytes as an earlier write to `within`.
  bool writesTheSame(const Use& use, const Box& within, bool is_starting) const;
  /// For a read and a write on subcores: whether the read gets the same bytes whichever of the two
  /// comes first.
  bool isUnaffected(const Use& use, const Use& other, bool is_starting);
  void record(const Use& use);
  void setCounted(const Use& use, bool is_counted);
  void retire(int core, const Use& use);
  void conclude(int core, const Completion& completion);
  void raise(int owner, const int64_t* semaphore, Increment increment);
  void resolve(int core, const isa::Instruction& instruction, History& history, AddressRange range);

  /// Such as " on chip 2, core 0". Empty in a launch of one core.
  std::string on(int core) const;
  /// Such as "at k.py:3 on chip 2, core 0".
  std::string originOf(const TrackedCopy& copy) const;
  std::string describe(const Use& use) const;
  std::string describeRace(const std::string& action, const Use& other) const;
  /// Reports a race between two sites, once. `describe` is called only the first time.
  /// `needs_values` says that the pair may be harmless, depending on the bytes written.
  void report(uint32_t site, uint32_t other_site, bool needs_values,
              const std::function<std::string()>& describe);
  void reportAccess(const isa::Instruction& access, const Use& other);

  const isa::Program& program_;
  std::vector<CoreId> cores_;
  RacePolicy policy_;
  Ordering order_;
  std::vector<Overwrite> overwrites_;
  std::set<std::tuple<uint32_t, uint32_t, bool>> reported_;
  // These three are indexed by buffer.
  std::vector<int64_t> sizes_;
  std::vector<bool> watched_;
  std::vector<bool> shared_;  ///< More than one core can reach it.
  /// Indexed by core, and then by buffer.
  std::vector<std::vector<History>> histories_;
  int64_t copies_ = 0;
  /// For each channel, the copies that are not known to have landed.
  boost::unordered_flat_map<int, boost::container::devector<std::shared_ptr<TrackedCopy>>>
      channels_;
};

}  // namespace tpusim::sim
