// Counts a core's cycles. The timing of a block depends only on the state of the scoreboard when
// the block starts. So each pair of a block and a state is timed once and cached, and later runs
// only count how often it occurred.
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
  /// The entries of each block. Few different states reach any one block, so a list is fast enough.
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
  /// Waits at the end of `block` until `cycle`, if that is in the future.
  void waitUntil(int64_t cycle, uint32_t block);
  /// Tells the listener about the runs of blocks that have been counted so far.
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
  /// For each block, how often it has run with each timing.
  std::vector<boost::container::small_vector<Tally, 1>> tallies_;
  size_t bundles_ = 0;
};

}  // namespace tpusim::sim
