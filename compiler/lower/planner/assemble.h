// The planner's last step, which builds each vreg of the result from pieces of other vregs.
//
// Elements that change slots are unpacked first, and packed again at the end. Lanes move on an XLU.
// That leaves whole sublanes, which go either through rotates, permutes and selects or through
// VMEM, whichever costs less over all the vregs together.
#pragma once

#include <span>

#include "compiler/lower/emitter.h"

namespace tpusim::compiler {

struct LaneMove {
  bool broadcasts = false;
  /// The lane to broadcast, or else how far to rotate.
  int lanes = 0;

  bool operator==(const LaneMove&) const = default;
};

/// Some lanes of one strip of the result, and the strip that has them once its lanes have moved.
struct Piece {
  int strip;
  int first_lane;
  int end_lane;
  Operand source;
  int source_strip;
  LaneMove move;

  bool operator==(const Piece&) const = default;
};

/// A vreg for each list of pieces, which must be in the order of their strips. What no piece covers
/// is garbage.
std::vector<Operand> assemble(Emitter& emitter, int bits,
                              std::span<const std::vector<Piece>> vregs);

/// A mask's bits in a vreg, where they can be moved. Any other operand stays as it is.
Operand asWords(Emitter& emitter, Operand operand);
Operand asMask(Emitter& emitter, Operand words);

}  // namespace tpusim::compiler
