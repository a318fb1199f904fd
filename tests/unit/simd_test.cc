// Each SIMD routine against its scalar twin, on every target that this host can run.
#include "sim/simd/simd.h"
#include "sim/semantics/summation.h"
#include "sim/simd/coarse_sum.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include "isa/instruction.h"
#include "isa/shape.h"

namespace tpusim::sim::simd {
namespace {

using isa::Alu;
using isa::Format;
using Words = std::vector<uint32_t>;

constexpr size_t kCount = 1 << 13;

/// Awkward values, ordinary floats, small integers and raw bits, in equal parts.
Words sample(unsigned seed) {
  constexpr uint32_t kAwkward[] = {0,          1,          0x007fffff, 0x00800000, 0x3f000000,
                                   0x3f800000, 0x3f808000, 0x40200000, 0x42fc0000, 0x43000000,
                                   0x4f000000, 0x7f7fffff, 0x7f800000, 0x7fc00001};
  std::mt19937 random(seed);
  Words words(kCount);
  for (uint32_t& word : words) {
    const uint32_t bits = random();
    const uint32_t choices[] = {
        kAwkward[bits % std::size(kAwkward)] | (bits & isa::kSignBit),
        isa::wordOf(std::ldexp(static_cast<float>(static_cast<int32_t>(bits)),
                               -24 - static_cast<int>(bits % 12))),
        bits % 40, bits};
    word = choices[random() % 4];
  }
  return words;
}

class Simd : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  const Words a = sample(1);
  const Words b = sample(2);
  Words out = Words(kCount);
};

INSTANTIATE_TEST_SUITE_P(, Simd, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) {
                           return std::string(hwy::TargetName(target.param));
                         });

std::vector<Format> formatsOf(isa::Formats formats) {
  if (formats == isa::Formats::kNone) return {Format::kNone};
  if (formats == isa::Formats::kFloat) return {Format::kF32};
  if (formats == isa::Formats::kWord) return {Format::kF32, Format::kS32, Format::kU32};
  return {Format::kF32, Format::kS32, Format::kU32, Format::kBf16};
}

TEST_P(Simd, Evaluate) {
  static std::map<Alu, Words> on_first_target;
  for (const isa::OpcodeInfo& info : isa::kOpcodes) {
    if (info.alu == Alu::kNone || info.result == isa::Kind::kScalar) continue;
    const bool is_polynomial =
        info.alu == Alu::kPow2 || info.alu == Alu::kLog2 || info.alu == Alu::kTanh;
    for (const Format format : formatsOf(info.formats)) {
      evaluate(info.alu, format, a.data(), b.data(), out.data(), kCount);
      for (size_t i = 0; i < kCount; ++i) {
        const uint32_t twin = isa::evaluate(info.alu, format, a[i], b[i]);
        // A scalar comparison gives 1 for true. That of bf16 is for vectors alone, and gives masks.
        const bool is_flag = isa::isComparison(info.alu) && format != Format::kBf16;
        ASSERT_LE(std::abs(int64_t{out[i]} - (is_flag ? 0U - twin : twin)), is_polynomial ? 4 : 0)
            << info.mnemonic << '.' << nameOf(format) << std::hex << ' ' << a[i] << ' ' << b[i];
      }
      if (is_polynomial)
        EXPECT_EQ(on_first_target.try_emplace(info.alu, out).first->second, out) << info.mnemonic;
    }
  }
}

TEST_P(Simd, TransposeLines) {
  constexpr size_t kLanes = isa::TensorCore::kLanes;
  std::vector<float> lines(kTransposedTogether * kLanes);
  std::iota(lines.begin(), lines.end(), 1.0F);
  std::vector<float> rows(kLanes * kPanelColumns);
  transposeLines(lines.data(), rows.data(), kPanelColumns);
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t column = i % kPanelColumns;
    ASSERT_EQ(rows[i],
              column < kTransposedTogether ? lines[column * kLanes + i / kPanelColumns] : 0);
  }
}

TEST_P(Simd, Select) {
  const Words mask = sample(3);
  select(mask.data(), a.data(), b.data(), out.data(), kCount);
  for (size_t i = 0; i < kCount; ++i) ASSERT_EQ(out[i], (mask[i] & a[i]) | (~mask[i] & b[i]));
}

TEST_P(Simd, Convert) {
  for (const Format from : formatsOf(isa::Formats::kWord)) {
    for (const Format to : all<Format>()) {
      convert(from, to, a.data(), out.data(), kCount);
      for (size_t i = 0; i < kCount; ++i) {
        ASSERT_EQ(out[i], isa::convert(from, to, a[i]))
            << nameOf(from) << ' ' << nameOf(to) << ' ' << std::hex << a[i];
      }
    }
  }
}

TEST_P(Simd, WidenAndMxuOperand) {
  std::vector<float> operands(kCount);
  for (const Format format : all<Format>()) {
    const size_t packing = isa::packingOf(format);
    operands.resize(kCount * packing);
    mxuOperand(format, a.data(), kCount / isa::TensorCore::kLanes,
               {operands.data(), isa::TensorCore::kLanes});
    for (int slot = 0; slot < isa::packingOf(format); ++slot) {
      widen(format, slot, a.data(), out.data(), kCount);
      for (size_t i = 0; i < kCount; ++i) {
        uint32_t twin = isa::widen(format, a[i] >> (slot * isa::bitsOf(format)));
        ASSERT_EQ(out[i], twin) << nameOf(format);
        if (format == Format::kF32)
          twin = isa::widen(Format::kBf16, isa::narrow(Format::kBf16, twin));
        twin = isa::isFloat(format) ? isa::flushed(twin)
                                    : isa::convert(Format::kS32, Format::kF32, twin);
        const size_t strip = i / isa::TensorCore::kLanes * packing + slot;
        ASSERT_EQ(
            isa::wordOf(operands[strip * isa::TensorCore::kLanes + i % isa::TensorCore::kLanes]),
            twin)
            << nameOf(format);
      }
    }
  }
}

TEST_P(Simd, Copy) {
  copy(a.data(), out.data(), kCount);
  EXPECT_EQ(out, a);
}

// Sums take a short cut unless they are tiny, so these lie around where it ends.
TEST_P(Simd, SubnormalsDoNotShowInSmallSums) {
  Words x(kCount);
  Words y(kCount);
  for (uint32_t exponent = 0; exponent < 32; ++exponent) {
    for (size_t i = 0; i < kCount; ++i) {
      x[i] = (a[i] & (i % 2 ? 0x80000000 : 0x807fffff)) | exponent << 23;
      y[i] = b[i] & (i % 3 ? 0x807fffff : 0x80ffffff);
    }
    for (const Alu alu : {Alu::kAdd, Alu::kSub}) {
      evaluate(alu, Format::kF32, x.data(), y.data(), out.data(), kCount);
      for (size_t i = 0; i < kCount; ++i)
        ASSERT_EQ(out[i], isa::evaluate(alu, Format::kF32, x[i], y[i])) << exponent;
    }
  }
}

TEST_P(Simd, PairsPackToBf16) {
  packBf16(a.data(), b.data(), out.data(), kCount);
  for (size_t i = 0; i < kCount; ++i)
    ASSERT_EQ(out[i], isa::narrow(Format::kBf16, a[i]) | isa::narrow(Format::kBf16, b[i]) << 16);
}

TEST_P(Simd, PairsPackToHalves) {
  packHalves(a.data(), b.data(), out.data(), kCount);
  for (size_t i = 0; i < kCount; ++i) ASSERT_EQ(out[i], (a[i] & 0xffff) | b[i] << 16);
}

TEST_P(Simd, RowsPackIntoFieldsAndBack) {
  constexpr size_t kOdd = 37;
  constexpr size_t kPitch = 200;
  for (const int bits : {2, 4, 8, 16, 32}) {
    std::vector<std::byte> host(kPitch * 32 / bits);
    unpackRows(bits, a.data(), host.data(), kPitch, kOdd);
    for (int slot = 0; slot < 32 / bits; ++slot) {
      loadCodes((bits + 7) / 8, &host[slot * kPitch], out.data(), kOdd);
      for (size_t i = 0; i < kOdd; ++i) ASSERT_EQ(out[i], a[i] >> slot * bits & isa::lowBits(bits));
    }
    // A host may set the bits above a narrow code, as it does to extend a sign.
    for (std::byte& byte : host) byte |= static_cast<std::byte>(~isa::lowBits(bits));
    out[kOdd] = 0;
    packRows(bits, host.data(), kPitch, out.data(), kOdd);
    EXPECT_TRUE(std::equal(a.begin(), a.begin() + kOdd, out.begin())) << bits;
    EXPECT_EQ(out[kOdd], 0);
  }
}

TEST_P(Simd, FieldsAndHostCodesTakeAnyCount) {
  constexpr size_t kOdd = 37;
  for (const int bits : {2, 4, 8, 16, 32}) {
    const int slot = 32 / bits - 1;
    const int bytes = (bits + 7) / 8;
    Words words = b;
    Words codes(kOdd);
    std::vector<std::byte> host(kOdd * bytes);
    insertField(bits, slot, a.data(), words.data(), kOdd);
    extractField(bits, slot, words.data(), codes.data(), kOdd);
    storeCodes(bytes, codes.data(), host.data(), kOdd);
    loadCodes(bytes, host.data(), out.data(), kOdd);
    for (size_t i = 0; i < kOdd; ++i) {
      ASSERT_EQ(words[i], a[i] << (32 - bits) | (b[i] & isa::lowBits(32 - bits)));
      ASSERT_EQ(out[i], a[i] & isa::lowBits(bits));
    }
    EXPECT_EQ(words[kOdd], b[kOdd]);
  }
}

TEST_P(Simd, Multiply) {
  constexpr int kRows = 16;
  constexpr int kSide = 128;
  std::mt19937 random(4);
  std::vector<float> values((kRows + isa::TensorCore::kLanes) * kSide);
  for (float& value : values) value = isa::floatOf((random() & 0x83ff0000) | 0x3c000000);
  values[5] = HUGE_VALF;
  const auto run = [&](auto routine, int depth, bool to_integer, int columns = kSide) {
    Words results(kRows * isa::TensorCore::kLanes, 1);
    std::vector<uint32_t*> lines(kRows);
    for (int row = 0; row < kRows; ++row) lines[row] = &results[row * isa::TensorCore::kLanes];
    routine({values.data(), &values[kRows * kSide], kRows, depth, kSide, to_integer, lines.data(),
             columns});
    return results;
  };
  for (const int depth : {0, 40, kSide})
    EXPECT_EQ(run(multiply, depth, false), run(multiplyScalar, depth, false));
  for (const int columns : {0, 32, 96})
    EXPECT_EQ(run(multiply, kSide, false, columns), run(multiplyScalar, kSide, false, columns));
  for (float& value : values) value = static_cast<int8_t>(random());
  EXPECT_EQ(run(multiply, kSide, true), run(multiplyScalar, kSide, true));
}

TEST_P(Simd, MultiplyCoarsely) {
  constexpr int kRows = 8;
  constexpr int kSide = 256;
  constexpr isa::Summation kRule{.aligned_bits = 8, .sum_bits = 9, .joins_halves = true};
  std::mt19937 random(5);
  std::vector<float> values((kRows + isa::TensorCore::kLanes) * kSide);
  const auto run = [&](auto routine, int depth) {
    Words results(kRows * isa::TensorCore::kLanes);
    std::vector<uint32_t*> lines(kRows);
    for (int row = 0; row < kRows; ++row) lines[row] = &results[row * isa::TensorCore::kLanes];
    routine({values.data(), &values[kRows * kSide], kRows, depth, kSide, false, lines.data()},
            kRule);
    return results;
  };
  // Exponents of a narrow range make many ties, and those of e5m2's whole range cut many products.
  for (const int exponents : {3, 32}) {
    for (float& value : values)
      value = std::ldexp(static_cast<float>(random() % 31) - 15,
                         static_cast<int>(random() % exponents) - 18);
    values[5] = HUGE_VALF;
    values[kSide + 9] = NAN;
    for (const int depth : {0, 40, 136, kSide})
      EXPECT_EQ(run(multiplyCoarsely, depth), run(multiplyAsChip, depth)) << depth;
  }
}

}  // namespace
}  // namespace tpusim::sim::simd
