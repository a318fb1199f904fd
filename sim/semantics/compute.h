// The vector instructions whose result depends on their operands alone.
#pragma once

#include <array>

#include "sim/semantics/shuffles.h"
#include "sim/state/core_state.h"

namespace tpusim::sim {

/// The words of an instruction's first operands; null where an operand is no vector.
using Inputs = std::array<const uint32_t*, 3>;

/// Whether each word of the result depends only on the operands' words at the same place, and not
/// on which place that is.
inline bool isElementwise(const isa::Instruction& instruction) {
  using enum isa::Opcode;
  const isa::Opcode opcode = instruction.opcode;
  if (instruction.info().alu == isa::Alu::kNone)
    return opcode == kVSelect || opcode == kVSplat || opcode == kVCvt;
  return !isa::isScan(opcode) && instruction.info().timing != isa::TimingClass::kReduce;
}

/// `scalars` are the registers that the instruction's scalar operands name.
void compute(const isa::Instruction& instruction, const Inputs& inputs,
             std::span<const uint32_t> scalars, Destination out);

}  // namespace tpusim::sim
