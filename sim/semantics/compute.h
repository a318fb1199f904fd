// The vector instructions whose result depends on their operands alone.
#pragma once

#include <array>

#include "sim/semantics/shuffles.h"
#include "sim/state/core_state.h"

namespace tpusim::sim {

/// The words of an instruction's first operands; null where an operand is no vector.
using Inputs = std::array<const uint32_t*, 3>;

/// `scalars` are the registers that the instruction's scalar operands name.
void compute(const isa::Instruction& instruction, const Inputs& inputs,
             std::span<const uint32_t> scalars, Destination out);

}  // namespace tpusim::sim
