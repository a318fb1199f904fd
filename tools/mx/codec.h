// Converts between f32 and MXFP4 as checkpoints store it: 16 bytes for each block, with element 2i
// in the low half of byte i. Both directions use only integer operations, so the results do not
// depend on how the host treats subnormals.
#pragma once

#include <cstddef>
#include <cstdint>

#include "compiler/mx/mxfp4.h"

namespace tpusim::mx {

constexpr int kBlockBytes = kBlock / 2;

/// The rule of OCP MX: the scale is 2^(floor(log2 largest) - 2), or 2^-127 if that is lower.
/// Elements round to nearest even and saturate at 6. A block with a NaN or an infinity gets the NaN
/// scale and zeros. `values` holds the bits of 32 f32 for each of `count` blocks.
void quantize(const uint32_t* values, size_t count, uint8_t* blocks, uint8_t* scales);

/// Exact, except that what is too large for f32 becomes infinite.
void dequantize(const uint8_t* blocks, const uint8_t* scales, size_t count, uint32_t* values);

}  // namespace tpusim::mx
