// A program as one launch executes it. What can be decided before the first instruction runs is
// decided here, once for all the cores.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "sim/checks/races.h"

namespace tpusim::sim {

struct DecodedInstruction {
  const isa::Instruction* instruction;
  /// The lines to show the race checker first, if any.
  const std::vector<Stretch>* footprint;
  bool may_borrow = false;  ///< See borrowing.h.
  bool is_scalar_side = isa::isScalarSide(instruction->opcode);
};

class DecodedProgram {
 public:
  /// Without values, the vector side is left out, but for the accesses that `races` has to see.
  DecodedProgram(const isa::Program& program, bool with_values, const RaceChecker* races);
  DecodedProgram(const DecodedProgram&) = delete;
  DecodedProgram& operator=(const DecodedProgram&) = delete;
  ~DecodedProgram() = default;

  /// Without the instruction that ends the block.
  std::span<const DecodedInstruction> block(uint32_t number) const { return blocks_[number]; }

 private:
  std::vector<std::vector<DecodedInstruction>> blocks_;
  std::deque<std::vector<Stretch>> footprints_;
};

}  // namespace tpusim::sim
