#include "sim/simd/coarse_sum.h"

#include "isa/instruction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/simd/coarse_sum.cc"
#include <hwy/foreach_target.h>

#include "sim/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tpusim::sim::simd::HWY_NAMESPACE {

constexpr int kGroup = 4;
constexpr int kFractionBits = 23;

/// One row of the left operand, and a vector's width of the weights' columns.
struct Line {
  const float* left;
  const float* weights;

  HWY_INLINE Floats product(ptrdiff_t k) const {
    return hn::Mul(floats(left[k]), hn::LoadU(FloatTag(), weights + k * kPanelColumns));
  }
};

/// The sum of the group from `first` on, with each product cut at one common bit. `exponents`
/// gathers the largest so far, so that the caller can tell of an infinity or a NaN.
template <int kHalves>
HWY_INLINE Floats sumGroup(const Line& line, int first, int aligned_bits, Ints& exponents) {
  Ints largest = ints(32 << kFractionBits);  // Below any product, but its unit is still normal.
#pragma unroll
  for (int i = 0; i < kHalves * kGroup; ++i) {
    const Floats product = line.product(first + i % kGroup + i / kGroup * isa::TensorCore::kLanes);
    largest = hn::Max(largest, asInts(hn::And(asWords(product), words(isa::kInfinity))));
  }
  exponents = hn::Max(exponents, largest);
  const Ints unit = hn::Sub(largest, ints(aligned_bits << kFractionBits));
  const Floats per_unit = asFloats(hn::Sub(ints(254 << kFractionBits), unit));
  Floats units = floats(0);
#pragma unroll
  for (int i = 0; i < kHalves * kGroup; ++i) {
    const Floats product = line.product(first + i % kGroup + i / kGroup * isa::TensorCore::kLanes);
    units = hn::Add(units, hn::Trunc(hn::Mul(product, per_unit)));
  }
  return hn::Mul(units, asFloats(unit));
}

HWY_INLINE Floats sumLine(const Line& line, int depth, const isa::Summation& rule) {
  const int dropped = kFractionBits + 1 - rule.sum_bits;
  const Words kept = words(~0U << dropped);
  const Words under_half = words((1U << (dropped - 1)) - 1);
  Ints exponents = ints(0);
  Floats sum = floats(0);
  for (int first = 0; first < std::min(depth, isa::TensorCore::kLanes); first += kGroup) {
    const Floats group = first + isa::TensorCore::kLanes < depth
                             ? sumGroup<2>(line, first, rule.aligned_bits, exponents)
                             : sumGroup<1>(line, first, rule.aligned_bits, exponents);
    const Words exact = asWords(hn::Add(sum, asFloats(hn::And(asWords(group), kept))));
    const Words odd = hn::And(hn::ShiftRightSame(exact, dropped), words(1));
    sum = asFloats(hn::And(hn::Add(hn::Add(exact, under_half), odd), kept));
  }
  const auto is_finite = hn::RebindMask(FloatTag(), hn::Lt(exponents, ints(isa::kInfinity)));
  if (hn::AllTrue(FloatTag(), is_finite)) return sum;
  // The finite products cannot change such a sum, so any order gives it.
  Floats plain = floats(0);
  for (int k = 0; k < depth; ++k) plain = hn::Add(plain, line.product(k));
  return hn::IfThenElse(is_finite, sum, plain);
}

void multiplyCoarselyOnTarget(const Product& product, const isa::Summation& rule) {
  const size_t side = product.side;
  for (size_t column = 0; column < isa::TensorCore::kLanes; column += hn::Lanes(FloatTag())) {
    const float* weights =
        product.panels + column / kPanelColumns * side * kPanelColumns + column % kPanelColumns;
    for (int row = 0; row < product.rows; ++row) {
      const Floats sum = sumLine({product.left + row * side, weights}, product.depth, rule);
      hn::StoreU(result(sum), WordTag(), product.out[row] + column);
    }
  }
}

}  // namespace tpusim::sim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim::sim::simd {

HWY_EXPORT(multiplyCoarselyOnTarget);
void multiplyCoarsely(const Product& product, const isa::Summation& rule) {
  HWY_DYNAMIC_DISPATCH(multiplyCoarselyOnTarget)(product, rule);
}

}  // namespace tpusim::sim::simd
#endif
