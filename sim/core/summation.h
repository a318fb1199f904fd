// The MXU's own order and rounding of a dot product. The rules are those that the authors of
// MMA-Sim's TPU extension worked out from probes of real chips; docs/numerics.md states them.
#pragma once

#include "isa/generation.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

/// What `simd::multiply` does, with the chip's bits.
void multiplyAsChip(const simd::Product& product, const isa::Summation& summation);

}  // namespace tpusim::sim
