// The condition over every pair of scale codes, and the codec on every SIMD target.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <random>

#include "compiler/mx/condition.h"
#include "isa/format.h"
#include "tools/mx/codec.h"

namespace tpusim::mx {
namespace {

using isa::Format;

TEST(MxCondition, EachPairOfCodesHasACounterexampleOrSurvivesRandomBlocks) {
  std::mt19937 random(1);
  for (const char* text : {"balanced:2", "[2, [[4, 0], [1, 3]]]", "sequential:32"}) {
    const Tree tree = Tree::parse(text);
    const size_t leaves = tree.leaves().size();
    const auto block = [&](int scale) {
      Block made{std::vector<int>(leaves), scale};
      for (int& code : made.elements) code = static_cast<int>(random() % 16);
      return made;
    };
    for (const Underflow underflow : {Underflow::kGradual, Underflow::kFlushToZero}) {
      for (int a = 0; a <= kNanCode; ++a) {
        for (int b = 0; b <= kNanCode; ++b) {
          const auto found = findCounterexample(tree, {a, a}, {b, b}, underflow);
          const BlockDot results = found ? blockDot(tree, found->a, found->b, underflow)
                                         : blockDot(tree, block(a), block(b), underflow);
          ASSERT_EQ(results.direct != results.factored, found.has_value())
              << text << " with " << a << " and " << b;
        }
      }
    }
  }
}

/// Quantises and dequantises a block, the obvious way.
void expectRoundTrip(const uint32_t* given, int scale, const uint32_t* got) {
  double largest = 0;
  for (int i = 0; i < kBlock; ++i)
    largest = std::max<double>(largest, std::abs(isa::floatOf(given[i])));
  const int exponent = largest == 0 ? -kScaleBias : std::max(std::ilogb(largest) - 2, -kScaleBias);
  ASSERT_EQ(scale, exponent + kScaleBias);
  for (int i = 0; i < kBlock; ++i) {
    const double scaled =
        std::clamp(std::ldexp(double{isa::floatOf(given[i])}, -exponent), -6., 6.);
    const double element = isa::decode(Format::kE2m1, isa::encode(Format::kE2m1, scaled));
    ASSERT_EQ(got[i], isa::wordOf(static_cast<float>(std::ldexp(element, exponent))));
  }
}

TEST(MxCodec, EveryTargetRoundsAsTheScalarRule) {
  constexpr size_t kBlocks = size_t{8} * kNanCode;
  std::mt19937 random(1);
  std::vector<uint32_t> values(kBlocks * kBlock);
  for (size_t i = 0; i < values.size(); ++i) {
    const int exponent = std::max(static_cast<int>(i / kBlock % kNanCode - random() % 6), 0);
    // Short fractions make ties.
    values[i] = (random() & (i % 2 ? 0x807fffff : 0x80700000)) | exponent << 23;
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    std::vector<uint8_t> blocks(kBlocks * kBlockBytes);
    std::vector<uint8_t> scales(kBlocks);
    std::vector<uint32_t> back(values.size());
    quantize(values.data(), kBlocks, blocks.data(), scales.data());
    dequantize(blocks.data(), scales.data(), kBlocks, back.data());
    for (size_t block = 0; block < kBlocks && !HasFailure(); ++block)
      expectRoundTrip(&values[block * kBlock], scales[block], &back[block * kBlock]);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace tpusim::mx
