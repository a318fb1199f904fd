// The vector instructions whose result depends on their operands alone.
#pragma once

#include <array>

#include "sim/core/scalar_unit.h"
#include "sim/core/shuffles.h"

namespace tpusim::sim {

/// The words of an instruction's first operands; null where an operand is no vector.
using Inputs = std::array<const uint32_t*, 3>;

void compute(const isa::Instruction& instruction, const Inputs& inputs, const ScalarUnit& scalars,
             Destination out);

}  // namespace tpusim::sim
