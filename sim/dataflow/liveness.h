// Finds what one block may leave for another. All else that a block writes, such as most registers
// and its spill slots, is dead at its end, so a compiled block need not write it.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include <vector>

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::sim::dataflow {

/// The analysis ignores control flow: a register or a line is live between all blocks if any block
/// reads it before writing it.
class Liveness {
 public:
  Liveness(const isa::Program& program, const isa::Generation& chip);

  bool isLive(isa::Operand reg) const { return registers_.contains(reg.key()); }
  bool isLive(uint32_t buffer, int64_t line) const;
  /// Whether any block leaves weights, sums or rows of a transpose in a unit for a later one.
  bool areUnitsLive() const { return are_units_live_; }

 private:
  struct Buffer {
    /// Whether a copy, or an access with a base register, may read any of its lines.
    bool is_all_live = false;
    boost::unordered_flat_set<int64_t> live_lines;
  };

  void addRegistersOf(const isa::Block& block);
  void addMemoryOf(const isa::Block& block);

  boost::unordered_flat_set<uint64_t> registers_;
  std::vector<Buffer> buffers_;
  bool are_units_live_ = false;
};

}  // namespace tpusim::sim::dataflow
