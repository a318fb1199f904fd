// A core's time. A block's timing depends only on the scoreboard on entry, so each pair of the two
// is worked out once and then counted.
#pragma once

#include <cstdint>
#include <vector>

#include "sim/core/scoreboard.h"

namespace tpusim::sim {

class Clock {
 public:
  /// Timings are forgotten whenever they hold more than `capacity` bundles in all.
  Clock(const isa::Program& program, const isa::Generation& chip, size_t capacity,
        Listener& listener);

  int64_t now() const { return now_; }
  void runBlock(uint32_t block);
  /// Stands at the end of `block` until `cycle`, if that is later than now.
  void waitUntil(int64_t cycle, uint32_t block);
  /// Announces the runs counted so far.
  void flush();

 private:
  struct Entry {
    Pending on_entry;
    Pending on_exit;
    BlockTiming timing;
    int64_t runs = 0;
  };

  const isa::Program& program_;
  const isa::Generation& chip_;
  size_t capacity_;
  Listener& listener_;
  int64_t now_ = 0;
  Pending pending_;
  /// By block. Few states reach any one block, so a list will do.
  std::vector<std::vector<Entry>> entries_;
  size_t bundles_ = 0;
};

}  // namespace tpusim::sim
