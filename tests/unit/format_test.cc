#include "isa/format.h"

#include <gtest/gtest.h>

#include <cmath>

#include "isa/alu.h"
#include "isa/shape.h"

namespace tpusim::isa {
namespace {

TEST(Format, EveryNarrowCodeSurvivesARoundTrip) {
  for (const Format format : all<Format>()) {
    if (bitsOf(format) > 16) continue;
    for (uint32_t code = 0; code <= lowBits(bitsOf(format)); ++code) {
      const double value = decode(format, code);
      if (!std::isnan(value)) ASSERT_EQ(encode(format, value), code) << nameOf(format);
    }
  }
}

TEST(Format, NarrowingRoundsToEvenAndFlushes) {
  EXPECT_EQ(narrow(Format::kBf16, 0x3f808000), 0x3f80U);
  EXPECT_EQ(narrow(Format::kBf16, 0x3f818000), 0x3f82U);
  EXPECT_EQ(narrow(Format::kBf16, 0x807fffff), 0x8000U);
  EXPECT_EQ(narrow(Format::kBf16, 0x7f7fffff), 0x7f80U);
  EXPECT_EQ(narrow(Format::kBf16, 0xffc12345), 0x7fc0U);
}

TEST(Format, EachFloatOverflowsInItsOwnWay) {
  EXPECT_EQ(decode(Format::kE4m3fn, encode(Format::kE4m3fn, 464)), 448);
  EXPECT_TRUE(std::isnan(decode(Format::kE4m3fn, encode(Format::kE4m3fn, 465))));
  EXPECT_EQ(decode(Format::kE5m2, encode(Format::kE5m2, -1e6)), -HUGE_VAL);
  EXPECT_EQ(decode(Format::kE2m1, encode(Format::kE2m1, 1e6)), 6);
}

TEST(Alu, FloatsFlushSubnormals) {
  EXPECT_EQ(evaluate(Alu::kMul, Format::kF32, wordOf(-0x1p-100F), wordOf(0x1p-30F)), kSignBit);
  EXPECT_EQ(evaluate(Alu::kEq, Format::kF32, 1, 0), 1U);
}

TEST(Alu, FloatToIntegerSaturates) {
  EXPECT_EQ(convert(Format::kF32, Format::kS32, wordOf(-2.9F)), static_cast<uint32_t>(-2));
  EXPECT_EQ(convert(Format::kF32, Format::kS32, wordOf(-1e20F)), kSignBit);
  EXPECT_EQ(convert(Format::kF32, Format::kS32, kQuietNan), uint32_t{INT32_MAX});
}

TEST(Alu, DivisionNeverTraps) {
  EXPECT_EQ(evaluate(Alu::kDiv, Format::kS32, 7, 0), ~0U);
  EXPECT_EQ(evaluate(Alu::kDiv, Format::kS32, kSignBit, ~0U), kSignBit);
}

}  // namespace
}  // namespace tpusim::isa
