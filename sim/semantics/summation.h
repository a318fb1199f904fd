// The MXU's own order and rounding of a dot product. The rules are those that the authors of
// MMA-Sim's TPU extension worked out from probes of real chips; docs/reference/numerics.md states
// them.
#pragma once

#include "isa/generation.h"
#include "isa/program.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

/// Null unless the chip's rule for both operands is known, and is the same.
const isa::Summation* knownSummation(const isa::Generation& chip, isa::FormatPair operands);
/// Whether its sums keep fewer bits than f32 does.
bool isCoarse(const isa::Summation& summation);

/// A warning for each matmul of the program that the chip may sum with few bits, by a rule that is
/// not known.
std::vector<Warning> doubtsAboutSums(const isa::Program& program, const isa::Generation& chip);

/// Computes the same product as `simd::multiply`, but with the chip's own rounding.
void multiplyAsChip(const simd::Product& product, const isa::Summation& summation);

}  // namespace tpusim::sim
