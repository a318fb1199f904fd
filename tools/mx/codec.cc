#include "tools/mx/codec.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tools/mx/codec.cc"
#include <hwy/foreach_target.h>

#include "sim/simd/words-inl.h"

#ifndef TPUSIM_TOOLS_MX_CODEC_TABLES_  // Highway includes this file once for each target.
#define TPUSIM_TOOLS_MX_CODEC_TABLES_
namespace tpusim::mx {
namespace {

/// The values and rounding limits of the E2M1 codes under one scale, as bits of f32.
struct ScaleTable {
  std::array<uint32_t, 2 * size_t{kMinus}> values;
  /// The largest magnitude that rounds to each code. Magnitudes and their bits have one order.
  std::array<uint32_t, kMinus - 1> limits;
};

uint32_t scaledBits(double value, int scale) {
  const double exact = std::ldexp(value, scale - kScaleBias);
  return exact < 0x1p-126 ? static_cast<uint32_t>(std::ldexp(exact, 149))
                          : isa::encode(isa::Format::kF32, exact);
}

using ScaleTables = std::array<ScaleTable, kNanCode + 1>;

ScaleTables makeScaleTables() {
  ScaleTables tables{};
  for (int scale = 0; scale < kNanCode; ++scale) {
    ScaleTable& table = tables[scale];
    for (int code = 0; code < kMinus; ++code) {
      table.values[code] = scaledBits(kMagnitudes[code], scale);
      table.values[code | kMinus] = table.values[code] | isa::kSignBit;
    }
    // A tie goes to the even code.
    for (int code = 0; code + 1 < kMinus; ++code) {
      table.limits[code] =
          scaledBits((kMagnitudes[code] + kMagnitudes[code + 1]) / 2, scale) - code % 2;
    }
  }
  tables[kNanCode].values.fill(isa::kQuietNan);
  return tables;
}

const ScaleTables& scaleTables() {
  static const ScaleTables tables = makeScaleTables();
  return tables;
}

}  // namespace
}  // namespace tpusim::mx
#endif

HWY_BEFORE_NAMESPACE();
namespace tpusim::mx::HWY_NAMESPACE {

using namespace sim::simd::HWY_NAMESPACE;
using PairTag = hn::CappedTag<uint8_t, kBlockBytes>;
using CodeTag = hn::Rebind<uint8_t, IntTag>;

HWY_INLINE Ints magnitudesAt(const uint32_t* values) {
  return asInts(hn::And(hn::LoadU(WordTag(), values), words(~isa::kSignBit)));
}

HWY_INLINE int scaleOf(const uint32_t* values) {
  Ints largest = ints(0);
  for (size_t i = 0; i < kBlock; i += hn::Lanes(WordTag()))
    largest = hn::Max(largest, magnitudesAt(values + i));
  const int exponent = hn::GetLane(hn::MaxOfLanes(IntTag(), largest)) >> 23;
  return exponent == kNanCode ? kNanCode : std::max(exponent - 2, 0);
}

void quantizeOnTarget(const uint32_t* values, size_t count, uint8_t* blocks, uint8_t* scales) {
  const ScaleTables& tables = scaleTables();
  for (size_t block = 0; block < count; ++block, values += kBlock, blocks += kBlockBytes) {
    const int scale = scaleOf(values);
    scales[block] = static_cast<uint8_t>(scale);
    uint8_t codes[kBlock] = {};
    for (size_t i = 0; i < kBlock && scale != kNanCode; i += hn::Lanes(WordTag())) {
      const Ints size = magnitudesAt(values + i);
      Ints code = asInts(hn::ShiftLeft<3>(hn::ShiftRight<31>(hn::LoadU(WordTag(), values + i))));
      for (const uint32_t limit : tables[scale].limits)  // True is -1.
        code = hn::Sub(code, hn::VecFromMask(IntTag(), hn::Gt(size, asInts(words(limit)))));
      hn::StoreU(hn::DemoteTo(CodeTag(), code), CodeTag(), codes + i);
    }
    for (size_t i = 0; i < kBlockBytes; i += hn::Lanes(PairTag())) {
      hn::Vec<PairTag> even;
      hn::Vec<PairTag> odd;
      hn::LoadInterleaved2(PairTag(), codes + 2 * i, even, odd);
      hn::StoreU(hn::Or(even, hn::ShiftLeft<4>(odd)), PairTag(), blocks + i);
    }
  }
}

void dequantizeOnTarget(const uint8_t* blocks, const uint8_t* scales, size_t count,
                        uint32_t* values) {
  const ScaleTables& tables = scaleTables();
  for (size_t block = 0; block < count; ++block, values += kBlock, blocks += kBlockBytes) {
    uint8_t codes[kBlock];
    for (size_t i = 0; i < kBlockBytes; i += hn::Lanes(PairTag())) {
      const auto pairs = hn::LoadU(PairTag(), blocks + i);
      hn::StoreInterleaved2(hn::And(pairs, hn::Set(PairTag(), 15)), hn::ShiftRight<4>(pairs),
                            PairTag(), codes + 2 * i);
    }
    const uint32_t* table = tables[scales[block]].values.data();
    for (size_t i = 0; i < kBlock; i += hn::Lanes(WordTag())) {
      const Ints code = hn::PromoteTo(IntTag(), hn::LoadU(CodeTag(), codes + i));
      hn::StoreU(hn::GatherIndex(WordTag(), table, code), WordTag(), values + i);
    }
  }
}

}  // namespace tpusim::mx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim::mx {

HWY_EXPORT(quantizeOnTarget);
void quantize(const uint32_t* values, size_t count, uint8_t* blocks, uint8_t* scales) {
  HWY_DYNAMIC_DISPATCH(quantizeOnTarget)(values, count, blocks, scales);
}

HWY_EXPORT(dequantizeOnTarget);
void dequantize(const uint8_t* blocks, const uint8_t* scales, size_t count, uint32_t* values) {
  HWY_DYNAMIC_DISPATCH(dequantizeOnTarget)(blocks, scales, count, values);
}

}  // namespace tpusim::mx
#endif
