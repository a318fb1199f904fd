// Finds two uses of the same memory, one of them a write, that nothing orders.
//
// It goes by happens-before alone (see ordering.h), never by which happened to finish first. A core
// loads and stores only in its own memory, so every race has a copy in it. A copy is checked
// against earlier copies, and against the receiver's last load and store of each line. A load or
// store is checked against the copies that its core has not seen end.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "sim/checks/footprints.h"
#include "sim/checks/line_table.h"
#include "sim/checks/ordering.h"
#include "sim/memory/box.h"

namespace tpusim::sim {

/// A box, and the core that holds it. A chip's first core holds its HBM.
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

/// Cores are numbered by their position in the launch. Each method throws if it finds a race.
class RaceChecker {
 public:
  RaceChecker(const isa::Program& program, std::vector<CoreId> cores);

  /// Whether `access` has to see this buffer's loads and stores. The pipeline orders its own
  /// copies, so only those that the kernel copies itself need it.
  bool watches(uint32_t buffer) const { return watched_[buffer]; }
  /// Whether anything has told `core` that `other` has entered the kernel.
  bool knowsOf(int core, int other) const { return order_.clockOf(core)[other] > 0; }

  /// `instruction` stands for the accesses that touch the stretch.
  void access(int core, const isa::Instruction& instruction, Stretch stretch);
  void started(int core, const CopyEnd& source, const CopyEnd& target, const isa::Instruction& dma);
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
    /// By the row-major position of their first element. No last element is further on than
    /// `reach`.
    std::multimap<int64_t, Use> uses;
    int64_t reach = 0;
  };
  using UseRange = std::ranges::subrange<std::multimap<int64_t, Use>::iterator>;

  uint32_t numberOf(const Box& box) const;
  History& historyOf(const HeldBox& memory) {
    return histories_[memory.core][numberOf(memory.box)];
  }
  /// At least those that overlap.
  UseRange usesNear(const HeldBox& memory);
  void check(const Use& use);
  void checkAccesses(const Use& use);
  void record(const Use& use);
  void setCounted(const Use& use, bool is_counted);
  void retire(const Use& use);
  void conclude(int core, const Ending& ending);
  void raise(int owner, const int64_t* semaphore, Raise raise);
  void resolve(int core, const isa::Instruction& instruction, Stretch stretch);

  /// Such as " on chip 2, core 0". Empty in a launch of one core.
  std::string on(int core) const;
  /// Such as "at k.py:3 on chip 2, core 0".
  std::string originOf(const TrackedCopy& copy) const;
  std::string describe(const Use& use) const;
  [[noreturn]] void report(const std::string& action, const Use& other) const;

  const isa::Program& program_;
  std::vector<CoreId> cores_;
  Ordering order_;
  // By buffer.
  std::vector<int64_t> sizes_;
  std::vector<bool> watched_;
  std::vector<bool> shared_;  ///< More than one core can reach it.
  /// By core and buffer.
  std::vector<std::vector<History>> histories_;
  /// By channel, the copies that are not known to have landed.
  std::map<int, std::deque<std::shared_ptr<TrackedCopy>>> channels_;
};

}  // namespace tpusim::sim
