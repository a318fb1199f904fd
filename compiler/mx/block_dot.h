// The dot product of two MXFP4 blocks in binary32, in the two forms that a compiler may choose.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/mx/tree.h"

namespace tpusim::mx {

enum class Underflow : uint8_t {
  kGradual,
  kFlushToZero,  ///< Each subnormal result becomes the zero of its sign. This is our TPU.
};

struct Block {
  /// E2M1 codes, one for each leaf of the tree.
  std::vector<int> elements;
  int scale = 0;
};

/// Bits of binary32, with one pattern for every NaN.
struct BlockDot {
  /// Scales each element, multiplies, and adds along the tree.
  uint32_t direct;
  /// Adds the unscaled products along the tree, and rounds that sum times 2^(a.scale + b.scale -
  /// 254) once. Adding the codes as integers overlooks that 255 is NaN.
  uint32_t factored;
};

/// Throws if a block does not fit the tree, or holds what is no code.
BlockDot blockDot(const Tree& tree, const Block& a, const Block& b, Underflow underflow);

}  // namespace tpusim::mx
