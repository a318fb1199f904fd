// The MXU's product.
#include <cmath>

#include "isa/instruction.h"
#include "sim/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/simd/multiply.cc"
#include <hwy/foreach_target.h>

#include "sim/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tpusim::sim::simd::HWY_NAMESPACE {

// Products are exact except where they overflow or underflow, and there only a fused multiply-add
// gives the same bits everywhere. Scalable vectors cannot be kept in the array of sums.
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON)

void multiplyOnTarget(const Product& product) {
  // A tile of sums, two vectors wide, takes half the host's registers.
  constexpr int kRows = HWY_TARGET == HWY_AVX2 ? 4 : 8;
  constexpr size_t kWidth = hn::MaxLanes(FloatTag());
  const size_t side = product.side;
  for (size_t column = 0; column < isa::kLanes; column += 2 * kWidth) {
    const float* panel =
        product.panels + column / kPanelColumns * side * kPanelColumns + column % kPanelColumns;
    for (int first = 0; first < product.rows; first += kRows) {
      const float* left = product.left + first * side;
      Floats sums[kRows][2];
      for (auto& pair : sums) pair[0] = pair[1] = floats(0);
      for (size_t k = 0; k < static_cast<size_t>(product.depth); ++k) {
        const Floats low = hn::LoadU(FloatTag(), panel + k * kPanelColumns);
        const Floats high = hn::LoadU(FloatTag(), panel + k * kPanelColumns + kWidth);
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          const Floats factor = floats(left[row * side + k]);
          sums[row][0] = hn::MulAdd(factor, low, sums[row][0]);
          sums[row][1] = hn::MulAdd(factor, high, sums[row][1]);
        }
      }
#pragma unroll
      for (int i = 0; i < 2 * kRows; ++i) {
        const Floats sum = sums[i / 2][i % 2];
        hn::StoreU(product.to_integer ? asWords(hn::ConvertTo(IntTag(), sum)) : result(sum),
                   WordTag(), product.out[first + i / 2] + column + i % 2 * kWidth);
      }
    }
  }
}

#else

void multiplyOnTarget(const Product& product) { multiplyScalar(product); }

#endif

}  // namespace tpusim::sim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim::sim::simd {

HWY_EXPORT(multiplyOnTarget);
void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiplyOnTarget)(product); }

void multiplyScalar(const Product& product) {
  for (int row = 0; row < product.rows; ++row) {
    for (int column = 0; column < isa::kLanes; ++column) {
      float sum = 0;
      for (int k = 0; k < product.depth; ++k) {
        sum = std::fma(product.leftAt(row, k), product.weightAt(k, column), sum);
      }
      const uint32_t word = std::isnan(sum) ? isa::kQuietNan : isa::flushed(isa::wordOf(sum));
      product.out[row][column] = product.to_integer ? static_cast<int32_t>(sum) : word;
    }
  }
}

}  // namespace tpusim::sim::simd
#endif
