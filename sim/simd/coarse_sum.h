// The MXU's product of 8-bit floats, on a chip that keeps only a few bits of their sums.
#pragma once

#include "isa/generation.h"
#include "sim/simd/simd.h"

namespace tpusim::sim::simd {

/// Whether f32 holds every step of this rule exactly, so that `multiplyCoarsely` can follow it.
inline bool fitsInF32(const isa::Summation& rule) {
  return rule.joins_halves && rule.sum_bits <= 11 && rule.aligned_bits <= 20;
}

/// A vectorised `multiplyAsChip` for operands that are 8-bit floats. The depth must be a multiple
/// of 4.
void multiplyCoarsely(const Product& product, const isa::Summation& rule);

}  // namespace tpusim::sim::simd
