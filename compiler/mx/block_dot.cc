#include "compiler/mx/block_dot.h"

#include <algorithm>
#include <cmath>

#include "compiler/mx/mxfp4.h"
#include "isa/error.h"
#include "isa/format.h"

namespace tpusim::mx {
namespace {

/// Rounds to binary32, ties to even. No subnormal of the host's takes part, so its modes do not
/// matter. Here every sum and product is exact in a double before it is rounded.
double rounded(double exact, Underflow underflow) {
  if (exact == 0 || !std::isfinite(exact)) return exact;
  const int step = std::max(std::ilogb(exact) - 23, -149);
  const double value = std::ldexp(std::nearbyint(std::ldexp(exact, -step)), step);
  if (std::abs(value) >= 0x1p128) return std::copysign(HUGE_VAL, exact);
  const bool flushes = underflow == Underflow::kFlushToZero && std::abs(value) < 0x1p-126;
  return flushes ? std::copysign(0.0, exact) : value;
}

uint32_t bitsOf(double value) {
  return std::isnan(value) ? isa::kQuietNan : isa::encode(isa::Format::kF32, value);
}

double scaledElement(const Block& block, int leaf, int scale, Underflow underflow) {
  if (scale == kNanCode) return NAN;
  const double value = isa::decode(isa::Format::kE2m1, block.elements[leaf]);
  return rounded(std::ldexp(value, scale - kScaleBias), underflow);
}

template <typename Product>
double sumAlong(const Tree& tree, const Product& product, Underflow underflow) {
  return rounded(tree.children.empty() ? product(tree.leaf)
                                       : sumAlong(tree.children[0], product, underflow) +
                                             sumAlong(tree.children[1], product, underflow),
                 underflow);
}

void check(const Block& block, char name, size_t leaves) {
  if (block.elements.size() != leaves)
    badInput("{} has {} elements, and the tree {} leaves", name, block.elements.size(), leaves);
  for (const int code : block.elements) {
    if (code < 0 || code >= 2 * kMinus)
      badInput("{} holds {}, and an E2M1 code is from 0 to 15", name, code);
  }
  if (block.scale < 0 || block.scale > kNanCode)
    badInput("the scale of {} is {}, and a scale code is from 0 to 255", name, block.scale);
}

}  // namespace

BlockDot blockDot(const Tree& tree, const Block& a, const Block& b, Underflow underflow) {
  const size_t leaves = tree.leaves().size();
  check(a, 'a', leaves);
  check(b, 'b', leaves);
  const auto sumWith = [&](int scale_a, int scale_b) {
    const auto product = [&](int leaf) {
      return scaledElement(a, leaf, scale_a, underflow) *
             scaledElement(b, leaf, scale_b, underflow);
    };
    return sumAlong(tree, product, underflow);
  };
  const int exponent = a.scale + b.scale - 2 * kScaleBias;
  return {bitsOf(sumWith(a.scale, b.scale)),
          bitsOf(rounded(std::ldexp(sumWith(kScaleBias, kScaleBias), exponent), underflow))};
}

}  // namespace tpusim::mx
