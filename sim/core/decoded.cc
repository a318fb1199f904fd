#include "sim/core/decoded.h"

#include "isa/timing.h"
#include "sim/core/borrowing.h"

namespace tpusim::sim {

bool usesOnlyRegisters(const isa::Instruction& instruction) {
  const isa::Opcode opcode = instruction.opcode;
  return instruction.result && !isa::isLoad(opcode) && !isa::isLaneAccess(opcode) &&
         !isa::usesMxu(opcode) && opcode != isa::Opcode::kPopScalar &&
         isa::queuePoppedBy(opcode) == isa::Queue::kNone &&
         instruction.info().timing != isa::TimingClass::kTranspose;
}

/// Whether it is a subcore's access whose elements the scalar side knows.
static bool isPlainLaneAccess(const isa::Instruction& instruction) {
  if (!isa::isLaneAccess(instruction.opcode)) return false;
  const isa::LaneOperands operands = isa::laneOperandsOf(instruction);
  return operands.mask == isa::kAllOnes && !operands.positions;
}

DecodedProgram::DecodedProgram(const isa::Program& program, bool with_values,
                               const RaceChecker* races) {
  const auto isWatched = [&](uint32_t buffer) { return races && races->watches(buffer); };
  for (const isa::Block& block : program.blocks) {
    auto footprints = footprintsOf(block, isWatched);
    const std::vector<bool> borrows =
        with_values ? loadsThatMayBorrow(block) : std::vector<bool>(block.instructions.size());
    std::vector<DecodedInstruction>& executed = blocks_.emplace_back();
    for (const isa::Instruction& instruction : block.instructions) {
      if (isa::endsBlock(instruction.opcode)) continue;
      const bool may_borrow = borrows[&instruction - block.instructions.data()];
      if (const auto found = footprints.find(&instruction); found != footprints.end()) {
        executed.push_back(
            {&instruction, &footprints_.emplace_back(std::move(found->second)), may_borrow});
      } else if (with_values || isa::isScalarSide(instruction.opcode) ||
                 isPlainLaneAccess(instruction)) {
        executed.push_back({&instruction, nullptr, may_borrow});
      }
    }
  }
}

}  // namespace tpusim::sim
