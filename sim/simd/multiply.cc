// The MXU's product.
#include <hwy/cache_control.h>

#include <array>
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

constexpr size_t kWidth = hn::MaxLanes(FloatTag());

/// Two vectors of columns from `column` on, for `kRows` rows from `first` on. The sums stay in the
/// host's registers. `kPrefetches` asks for the next panel meanwhile.
template <int kRows, size_t kSide, bool kPrefetches = false>
HWY_INLINE void multiplyTile(const Product& product, int first, size_t column) {
  const auto weightsOf = [&](size_t start) {
    return product.panels + start / kPanelColumns * kSide * kPanelColumns + start % kPanelColumns;
  };
  const float* left = product.left + first * kSide;
  const std::array weights{weightsOf(column), weightsOf(column + kWidth)};
  [[maybe_unused]] const float* next = weightsOf((column + 2 * kWidth) % isa::TensorCore::kLanes);
  Floats sums[kRows][2];
  for (auto& pair : sums) pair[0] = pair[1] = floats(0);
#pragma unroll 4
  for (size_t k = 0; k < static_cast<size_t>(product.depth); ++k) {
    const Floats low = hn::LoadU(FloatTag(), weights[0] + k * kPanelColumns);
    const Floats high = hn::LoadU(FloatTag(), weights[1] + k * kPanelColumns);
    if constexpr (kPrefetches) hwy::Prefetch(next + k * kPanelColumns);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Floats factor = floats(left[row * kSide + k]);
      sums[row][0] = hn::MulAdd(factor, low, sums[row][0]);
      sums[row][1] = hn::MulAdd(factor, high, sums[row][1]);
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * kRows; ++i) {
    const Floats sum = sums[i / 2][i % 2];
    hn::StoreU(product.to_integer ? asWords(hn::ConvertTo(IntTag(), sum)) : result(sum), WordTag(),
               product.out[first + i / 2] + column + i % 2 * kWidth);
  }
}

template <size_t kSide>
void multiplyAtSide(const Product& product) {
  const size_t columns = product.columns;
  for (int row = 0; row < product.rows; ++row) {
    for (size_t column = columns; column < isa::TensorCore::kLanes; column += kWidth)
      hn::StoreU(words(0), WordTag(), product.out[row] + column);
  }
  for (size_t column = 0; column < columns; column += 2 * kWidth) {
    int row = 0;
    if constexpr (HWY_TARGET == HWY_AVX2) {
      // With 16 registers, six rows fit. Four leave no slack to hide the latency of the sums.
      for (; row + 16 <= product.rows; row += 16) {
        multiplyTile<6, kSide>(product, row, column);
        multiplyTile<5, kSide, true>(product, row + 6, column);
        multiplyTile<5, kSide>(product, row + 11, column);
      }
      for (; row < product.rows; row += 4) multiplyTile<4, kSide>(product, row, column);
    } else {
      for (; row < product.rows; row += 8) multiplyTile<8, kSide>(product, row, column);
    }
  }
}

void multiplyOnTarget(const Product& product) {
  if (product.side == isa::TensorCore::kLanes) {
    multiplyAtSide<isa::TensorCore::kLanes>(product);
  } else {
    multiplyAtSide<2 * size_t{isa::TensorCore::kLanes}>(product);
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
    for (int column = 0; column < isa::TensorCore::kLanes; ++column) {
      float sum = 0;
      for (int k = 0; column < product.columns && k < product.depth; ++k) {
        sum = std::fma(product.leftAt(row, k), product.weightAt(k, column), sum);
      }
      const uint32_t word = std::isnan(sum) ? isa::kQuietNan : isa::flushed(isa::wordOf(sum));
      product.out[row][column] = product.to_integer ? static_cast<int32_t>(sum) : word;
    }
  }
}

}  // namespace tpusim::sim::simd
#endif
