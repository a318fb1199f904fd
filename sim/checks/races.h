// Finds two uses of the same memory, one of them a write, that nothing orders.
//
// It goes by happens-before alone (see ordering.h), never by which happened to finish first. A core
// loads and stores only in its own memory, so every race has a copy in it. A copy is checked
// against earlier copies, and against the receiver's last load and store of each line. A load or
// store is checked against the copies that its core has not seen end.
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

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "sim/checks/footprints.h"
#include "sim/checks/line_table.h"
#include "sim/checks/ordering.h"
#include "sim/memory/box.h"

namespace tpusim::sim {

/// A box, and the core that holds it. Of cores that share a buffer, the first holds it.
struct HeldBox {
  Box box;
  int core;
};

/// One end of a copy: its memory, and the semaphore that says when the copy is done with that.
struct CopyEnd {
  HeldBox memory;
  const int64_t* semaphore;  ///< Null for the source of a local copy.
  int owner;
  int64_t amount;
  bool is_whole;
};

/// Of a copy that is one row of a gather or a scatter.
struct StreamPart {
  /// The same for all the rows. Zero for any other copy.
  int64_t stream = 0;
  bool adds = false;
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

  /// Whether `access` has to see this buffer's loads and stores. The pipeline orders its own
  /// copies, so only those that the kernel copies itself need it.
  bool watches(uint32_t buffer) const { return watched_[buffer]; }
  /// Whether anything has told `core` that `other` has entered the kernel.
  bool knowsOf(int core, int other) const { return order_.clockOf(core)[other] > 0; }

  /// `instruction` stands for the accesses that touch the stretch.
  void access(int core, const isa::Instruction& instruction, uint32_t buffer, Stretch stretch);
  /// The buffer's memory goes to another, so no copy may still be using it.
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
    /// Not for HBM.
    const std::vector<Stretch>& stretches() const;
    bool isOverFor(const VectorClock& clock) const;
  };
  struct Access {
    uint32_t epoch = 0;
    uint32_t site = 0;
  };
  /// One core's buffer.
  struct History {
    /// For each line, how many copies that the holder has not seen end read it, and write it.
    std::array<LineTable<int32_t>, 2> users;
    /// For each line, its last load, and its last store, if other cores can write to it.
    std::array<LineTable<Access>, 2> accesses;
    /// The buffer is cut into cells of the size of the first box that was copied, numbered in
    /// row-major order. The uses are by their first cell, and no last cell is further on than
    /// `reach`. So a block of a grid meets just its own cell, whichever way the grid runs.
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
  /// At least those that overlap.
  UseRange usesNear(const HeldBox& memory);
  /// `is_starting` if the copy's data has yet to move, so that it can be compared with the memory.
  void check(const Use& use, bool is_starting);
  void checkAccesses(const Use& use, bool is_starting);
  void checkOverwrites();
  /// Of a copy's write and an earlier one to `within`: whether they are known to be the same bytes.
  bool writesTheSame(const Use& use, const Box& within, bool is_starting) const;
  /// Whether a read of a subcore's gets the same bytes whenever the other's write lands, or the
  /// other way round.
  bool isUnaffected(const Use& use, const Use& other, bool is_starting);
  void record(const Use& use);
  void setCounted(const Use& use, bool is_counted);
  void retire(const Use& use);
  void conclude(int core, const Ending& ending);
  void raise(int owner, const int64_t* semaphore, Raise raise);
  void resolve(int core, const isa::Instruction& instruction, uint32_t buffer, Stretch stretch);

  /// Such as " on chip 2, core 0". Empty in a launch of one core.
  std::string on(int core) const;
  /// Such as "at k.py:3 on chip 2, core 0".
  std::string originOf(const TrackedCopy& copy) const;
  std::string describe(const Use& use) const;
  std::string describeRace(const std::string& action, const Use& other) const;
  /// `describe` is called only for the first race between two sites.
  /// `needs_values` if the two may be harmless, depending on their bytes.
  void report(uint32_t site, uint32_t other_site, bool needs_values,
              const std::function<std::string()>& describe);
  void reportAccess(const isa::Instruction& access, const Use& other);

  const isa::Program& program_;
  std::vector<CoreId> cores_;
  RacePolicy policy_;
  Ordering order_;
  std::vector<Overwrite> overwrites_;
  std::set<std::tuple<uint32_t, uint32_t, bool>> reported_;
  // By buffer.
  std::vector<int64_t> sizes_;
  std::vector<bool> watched_;
  std::vector<bool> shared_;  ///< More than one core can reach it.
  /// By core and buffer.
  std::vector<std::vector<History>> histories_;
  int64_t copies_ = 0;
  /// By channel, the copies that are not known to have landed.
  std::map<int, std::deque<std::shared_ptr<TrackedCopy>>> channels_;
};

}  // namespace tpusim::sim
