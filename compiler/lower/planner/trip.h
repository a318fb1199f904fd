// Moves sublanes by way of VMEM: whole vregs are stored, and strided loads pick from them.
//
// Vregs lie `pitch` lines apart. Packed tightly, the same sublane of eight vregs would be 8 lines
// apart, and of 32 banks those use only four. An odd pitch uses a bank for each. Other pitches
// suit loads that take several sublanes from each vreg, so the planner tries a few.
#pragma once

#include "compiler/lower/planner/lines.h"

namespace tpusim::compiler {

/// A sublane of a vreg.
struct Pick {
  Operand vreg;
  int sublane;
};
/// For each sublane of a result, what it takes, if anything.
using Picks = boost::container::small_vector<std::optional<Pick>, 16>;

class Trip {
 public:
  /// A trial emits nothing, and only counts.
  Trip(Emitter& emitter, int pitch, bool is_trial)
      : emitter_(emitter),
        pitch_(pitch),
        is_trial_(is_trial),
        next_line_(emitter.next_scratch_line) {}

  Operand fetch(const Picks& picks);
  /// Of everything fetched so far; see `Emitter::costSince`.
  double cost() const { return cost_; }

 private:
  /// Stores the vreg unless it is there already, and returns its first line.
  int64_t place(Operand vreg);
  LinePort port();

  Emitter& emitter_;
  int pitch_;
  bool is_trial_;
  int64_t next_line_;
  double cost_ = 0;
  boost::unordered_flat_map<uint64_t, int64_t> placed_;
};

}  // namespace tpusim::compiler
