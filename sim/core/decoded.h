// A program as one launch executes it. What can be decided before the first instruction runs is
// decided here, once for all the cores.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "sim/checks/races.h"

namespace tpusim::sim {

/// Whether it computes a register from registers and immediates, without memory or a queue.
bool usesOnlyRegisters(const isa::Instruction& instruction);

struct DecodedInstruction {
  const isa::Instruction* instruction;
  /// The memory ranges to show to the race checker before the instruction runs. Null if there are
  /// none.
  const AddressRanges* footprint;
  bool may_borrow = false;  ///< See borrowing.h.
  bool is_scalar_side = isa::isScalarSide(instruction->opcode);
  bool uses_only_registers = usesOnlyRegisters(*instruction);
};

class DecodedProgram {
 public:
  /// In a launch without values, the vector instructions are left out, except for the loads and
  /// stores that `races` has to see.
  DecodedProgram(const isa::Program& program, bool with_values, const RaceChecker* races);
  DecodedProgram(const DecodedProgram&) = delete;
  DecodedProgram& operator=(const DecodedProgram&) = delete;
  ~DecodedProgram() = default;

  /// The instructions of a block, except the one that ends it.
  std::span<const DecodedInstruction> block(uint32_t number) const { return blocks_[number]; }

 private:
  std::vector<std::vector<DecodedInstruction>> blocks_;
  std::deque<AddressRanges> footprints_;
};

}  // namespace tpusim::sim
