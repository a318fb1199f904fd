// Rearranges sublanes with a round trip through VMEM: whole vregs are stored to scratch, and
// strided loads pick sublanes from them.
//
// The stored vregs lie `pitch` lines apart. If they were packed tightly, the same sublane of eight
// vregs would be 8 lines apart, and would fall in only four of the 32 banks. With an odd pitch,
// each falls in a different bank. Other pitches suit loads that take several sublanes from each
// vreg, so the planner tries a few.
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

class RoundTrip {
 public:
  /// With `is_trial`, nothing is emitted, and only the cost is counted.
  RoundTrip(Emitter& emitter, int pitch, bool is_trial)
      : emitter_(emitter),
        pitch_(pitch),
        is_trial_(is_trial),
        next_line_(emitter.next_scratch_line) {}

  Operand fetch(const Picks& picks);
  /// The cost of everything fetched so far, in the units of `Emitter::costSince`.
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
