// How undefined bits spread through one instruction.
#pragma once

#include "sim/semantics/compute.h"

namespace tpusim::sim {

/// Writes the undefined bits of the result, given the operands' values and their undefined bits,
/// none of which is null. The rule follows from the instruction's row in the table:
///
///   - what only moves bits moves the undefined ones alike;
///   - a select, `and` or `or` drops the bits that a defined operand masks off;
///   - anything else makes an element undefined if any bit that goes into it is.
void spread(const isa::Instruction& instruction, const Inputs& values, const Inputs& undefined,
            CoreView core, VregPool& pool, Vreg out);

/// The same for a scalar instruction of one or two operands: returns the undefined bits.
uint32_t spreadScalar(const isa::Instruction& instruction, std::array<uint32_t, 2> values,
                      std::array<uint32_t, 2> undefined);

}  // namespace tpusim::sim
