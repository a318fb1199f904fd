// A core's time. A block's timing depends only on the scoreboard on entry, so each pair of the two
// is worked out once and then counted.
#pragma once

#include <boost/container/small_vector.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "sim/core/scoreboard.h"

namespace tpusim::sim {

/// The timings that the cores and launches of a run share.
class TimingCache {
 public:
  struct Entry {
    Pending on_entry;
    Pending on_exit;
    std::shared_ptr<const BlockTiming> timing;
  };

  /// Timings are forgotten whenever they hold more than `capacity` bundles in all.
  TimingCache(const isa::Generation& chip, size_t capacity) : chip_(chip), capacity_(capacity) {}

  size_t capacity() const { return capacity_; }
  std::shared_ptr<const Entry> find(const isa::Program& program, uint32_t block,
                                    const Pending& on_entry);

 private:
  const isa::Generation& chip_;
  size_t capacity_;
  /// Few states reach any one block, so a list will do.
  std::map<const isa::Block*, std::vector<std::shared_ptr<const Entry>>> entries_;
  size_t bundles_ = 0;
};

class Clock {
 public:
  Clock(const isa::Program& program, TimingCache& cache, Listener& listener, CoreId core,
        int64_t start);

  int64_t now() const { return now_; }
  /// How the block would issue if it started now.
  std::shared_ptr<const BlockTiming> timingOf(uint32_t block) const {
    return cache_.find(program_, block, pending_)->timing;
  }
  void runBlock(uint32_t block);
  /// Stands at the end of `block` until `cycle`, if that is later than now.
  void waitUntil(int64_t cycle, uint32_t block);
  /// Announces the runs counted so far.
  void flush();

 private:
  struct Tally {
    std::shared_ptr<const TimingCache::Entry> entry;
    int64_t runs = 0;
  };

  const isa::Program& program_;
  TimingCache& cache_;
  Listener& listener_;
  CoreId core_;
  bool is_followed_;
  int64_t now_;
  Pending pending_;
  /// By block.
  std::vector<boost::container::small_vector<Tally, 1>> tallies_;
  size_t bundles_ = 0;
};

}  // namespace tpusim::sim
