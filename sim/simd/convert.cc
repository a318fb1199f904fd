// Conversions between formats, and between packed words and host arrays.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "isa/instruction.h"
#include "isa/shape.h"
#include "sim/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/simd/convert.cc"
#include <hwy/foreach_target.h>

#include "sim/simd/words-inl.h"

namespace tpusim::sim::simd {
/// The wide form of every code of a float format of at most 8 bits.
// NOLINTNEXTLINE(readability-redundant-declaration): Highway includes this file for each target.
const uint32_t* wideningTable(isa::Format format);
}  // namespace tpusim::sim::simd

HWY_BEFORE_NAMESPACE();
namespace tpusim::sim::simd::HWY_NAMESPACE {
namespace {

using isa::Format;

float powerOfTwo(int exponent) { return std::bit_cast<float>((127 + exponent) << 23); }

size_t wholeVectors(size_t count) { return count - count % hn::Lanes(WordTag()); }

HWY_INLINE Words truncatedToS32(Words w) {
  const Floats x = asFloats(w);
  const auto too_large = hn::RebindMask(WordTag(), hn::Not(hn::Lt(x, floats(0x1p31F))));
  const Floats in_range = hn::Min(hn::Max(x, floats(-0x1p31F)), floats(0x1.fffffep30F));
  return hn::IfThenElse(too_large, words(INT32_MAX), asWords(hn::ConvertTo(IntTag(), in_range)));
}

/// f32 to the codes of a signed float format of at most 8 bits.
void narrowFloats(Format to, const uint32_t* in, uint32_t* out, size_t count) {
  const isa::FloatFields fields = isa::fieldsOf(to);
  const int dropped = 23 - fields.mantissa;
  const int sign_shift = 32 - isa::bitsOf(to);
  const float smallest_normal = powerOfTwo(1 - fields.bias);
  const float anchor = smallest_normal * powerOfTwo(dropped);
  const uint32_t rounding = (1U << (dropped - 1)) - 1 - ((127 - fields.bias) << 23);
  const auto narrowed = [&](Words w) HWY_ATTR {
    const Words size = hn::And(w, words(~isa::kSignBit));
    const Words odd = hn::And(hn::ShiftRightSame(size, dropped), words(1));
    const Words normal = hn::ShiftRightSame(hn::Add(hn::Add(size, words(rounding)), odd), dropped);
    // Beside the anchor, one step of f32 is one step of the subnormals.
    const Words small =
        hn::Sub(asWords(hn::Add(operand(size), floats(anchor))), words(isa::wordOf(anchor)));
    Words code = hn::IfThenElse(hn::Lt(size, words(isa::wordOf(smallest_normal))), small,
                                hn::Min(normal, words(fields.on_overflow)));
    Words sign = hn::ShiftRightSame(hn::And(w, words(isa::kSignBit)), sign_shift);
    if (fields.lacks_minus_zero) sign = hn::IfThenZeroElse(hn::Eq(code, words(0)), sign);
    return hn::IfThenElse(hn::Gt(size, words(isa::kInfinity)), words(fields.on_nan),
                          hn::Or(code, sign));
  };
  map(count, out, narrowed, in);
}

template <typename T>
void loadAs(const std::byte* host, uint32_t* codes, size_t count) {
  const hn::Rebind<T, WordTag> narrow;
  const T* in = reinterpret_cast<const T*>(host);
  size_t i = 0;
  for (; i < wholeVectors(count); i += hn::Lanes(narrow)) {
    hn::StoreU(hn::PromoteTo(WordTag(), hn::LoadU(narrow, in + i)), WordTag(), codes + i);
  }
  std::copy(in + i, in + count, codes + i);
}

template <typename T>
void storeAs(const uint32_t* codes, std::byte* host, size_t count) {
  const hn::Rebind<T, WordTag> narrow;
  T* out = reinterpret_cast<T*>(host);
  size_t i = 0;
  for (; i < wholeVectors(count); i += hn::Lanes(narrow)) {
    hn::StoreU(hn::TruncateTo(narrow, hn::LoadU(WordTag(), codes + i)), narrow, out + i);
  }
  std::copy(codes + i, codes + count, out + i);
}

/// Hands `action` a function that widens the field of each word which starts at a given bit.
template <typename Action>
HWY_INLINE void withWidening(Format format, Action action) {
  const int spare = 32 - isa::bitsOf(format);
  const auto raised = [=](Words w, int bit) HWY_ATTR { return hn::ShiftLeftSame(w, spare - bit); };
  const auto code = [=](Words w, int bit)
                        HWY_ATTR { return hn::ShiftRightSame(raised(w, bit), spare); };
  if (isa::isSigned(format)) {
    action([=](Words w, int bit)
               HWY_ATTR { return asWords(hn::ShiftRightSame(asInts(raised(w, bit)), spare)); });
  } else if (!isa::isFloat(format)) {
    action(code);
  } else if (spare <= 16) {
    action([=](Words w, int bit) HWY_ATTR { return hn::And(raised(w, bit), words(~0U << spare)); });
  } else if (spare > 24 || format == Format::kE8m0) {
    action([=, table = wideningTable(format)](Words w, int bit)
               HWY_ATTR { return hn::GatherIndex(WordTag(), table, asInts(code(w, bit))); });
  } else {
    // A gather is slow, so only a vector with an infinity or a NaN takes one.
    const isa::FloatFields fields = isa::fieldsOf(format);
    const float least = powerOfTwo(1 - fields.bias - fields.mantissa);
    action([=, table = wideningTable(format)](Words w, int bit) HWY_ATTR {
      const Words own = code(w, bit);
      const Ints size = asInts(hn::And(own, words(0x7f)));
      const auto is_special =
          fields.lacks_minus_zero
              ? hn::Eq(asInts(own), ints(0x80))
              : hn::Gt(size, ints(static_cast<int32_t>(fields.on_overflow) - 1));
      if (HWY_UNLIKELY(!hn::AllFalse(IntTag(), is_special)))
        return hn::GatherIndex(WordTag(), table, asInts(own));
      const Ints normal =
          hn::Add(hn::ShiftLeftSame(size, 23 - fields.mantissa), ints((127 - fields.bias) << 23));
      const Ints small = asInts(hn::Mul(hn::ConvertTo(FloatTag(), size), floats(least)));
      const Words magnitude =
          asWords(hn::IfThenElse(hn::Lt(size, ints(1 << fields.mantissa)), small, normal));
      return hn::Or(magnitude, hn::And(raised(w, bit), words(isa::kSignBit)));
    });
  }
}

/// Stores `value(word, bit)` for each field of a vreg.
template <typename Value>
HWY_INLINE void storeStrips(int bits, const uint32_t* vreg, int sublanes, Panels out, Value value) {
  for (int sublane = 0; sublane < sublanes; ++sublane, vreg += isa::TensorCore::kLanes) {
    for (int bit = 0; bit < 32; bit += bits, out.values += out.row_step) {
      for (size_t panel = 0; panel < isa::TensorCore::kLanes / kPanelColumns; ++panel) {
        for (size_t i = 0; i < kPanelColumns; i += hn::Lanes(WordTag())) {
          hn::StoreU(value(hn::LoadU(WordTag(), vreg + panel * kPanelColumns + i), bit), FloatTag(),
                     out.values + panel * out.panel_step + i);
        }
      }
    }
  }
}

template <typename T, int kBits>
void packRowsOf(const std::byte* host, size_t pitch, uint32_t* out, size_t count) {
  const hn::Rebind<T, WordTag> narrow;
  const auto row = [&](int slot) { return reinterpret_cast<const T*>(host + slot * pitch); };
  size_t i = 0;
  for (; i < wholeVectors(count); i += hn::Lanes(narrow)) {
    Words packed = words(0);
    for (int slot = 0; slot < 32 / kBits; ++slot) {
      const Words codes = hn::PromoteTo(WordTag(), hn::LoadU(narrow, row(slot) + i));
      packed = hn::Or(packed,
                      hn::ShiftLeftSame(hn::And(codes, words(isa::lowBits(kBits))), slot * kBits));
    }
    hn::StoreU(packed, WordTag(), out + i);
  }
  for (; i < count; ++i) {
    out[i] = 0;
    for (int slot = 0; slot < 32 / kBits; ++slot)
      out[i] |= (row(slot)[i] & isa::lowBits(kBits)) << slot * kBits;
  }
}

template <typename T, int kBits>
void unpackRowsOf(const uint32_t* in, std::byte* host, size_t pitch, size_t count) {
  const hn::Rebind<T, WordTag> narrow;
  for (int bit = 0; bit < 32; bit += kBits, host += pitch) {
    T* row = reinterpret_cast<T*>(host);
    size_t i = 0;
    for (; i < wholeVectors(count); i += hn::Lanes(narrow)) {
      const Words codes = hn::And(hn::ShiftRightSame(hn::LoadU(WordTag(), in + i), bit),
                                  words(isa::lowBits(kBits)));
      hn::StoreU(hn::TruncateTo(narrow, codes), narrow, row + i);
    }
    for (; i < count; ++i) row[i] = in[i] >> bit & isa::lowBits(kBits);
  }
}

}  // namespace

void convertOnTarget(Format from, Format to, const uint32_t* in, uint32_t* out, size_t count) {
  if (from == Format::kF32 && to == Format::kBf16) {
    map(count, out, [](Words w) HWY_ATTR { return hn::ShiftRight<16>(roundedToBf16(w)); }, in);
  } else if (from == Format::kF32 && isa::isFloat(to) && isa::bitsOf(to) <= 8 &&
             to != Format::kE8m0) {
    narrowFloats(to, in, out, count);
  } else if (from == Format::kF32 && to == Format::kS32) {
    map(count, out, [](Words w) HWY_ATTR { return truncatedToS32(w); }, in);
  } else if (from == Format::kS32 && to == Format::kF32) {
    map(
        count, out, [](Words w) HWY_ATTR { return asWords(hn::ConvertTo(FloatTag(), asInts(w))); },
        in);
  } else if (!isa::isFloat(from) && !isa::isFloat(to)) {
    const uint32_t kept = isa::lowBits(isa::bitsOf(to));
    map(count, out, [&](Words w) HWY_ATTR { return hn::And(w, words(kept)); }, in);
  } else {
    std::transform(in, in + count, out,
                   [&](uint32_t word) { return isa::convert(from, to, word); });
  }
}

void widenOnTarget(Format format, int slot, const uint32_t* in, uint32_t* out, size_t count) {
  const int bit = slot * isa::bitsOf(format);
  withWidening(format, [&](auto widened) HWY_ATTR {
    map(count, out, [=](Words w) HWY_ATTR { return widened(w, bit); }, in);
  });
}

void mxuOperandOnTarget(Format format, const uint32_t* vreg, int sublanes, Panels out) {
  const auto store = [&](auto value)
                         HWY_ATTR { storeStrips(isa::bitsOf(format), vreg, sublanes, out, value); };
  if (format == Format::kF32)
    return store([](Words w, int /*bit*/) HWY_ATTR { return asFloats(roundedToBf16(w)); });
  withWidening(format, [&](auto widened) HWY_ATTR {
    if (isa::isFloat(format))
      return store([=](Words w, int bit) HWY_ATTR { return operand(widened(w, bit)); });
    store([=](Words w, int bit)
              HWY_ATTR { return hn::ConvertTo(FloatTag(), asInts(widened(w, bit))); });
  });
}

void transposeLinesOnTarget(const float* lines, float* out, size_t row_step) {
  constexpr size_t kLanes = isa::TensorCore::kLanes;
  using Tag = hn::CappedTag<float, kTransposedTogether>;
  constexpr size_t kCount = hn::MaxLanes(Tag());
  for (size_t lane = 0; lane < kLanes; lane += kCount) {
    const auto line = [&](size_t number)
                          HWY_ATTR { return hn::LoadU(Tag(), lines + number * kLanes + lane); };
    float rows[kCount * kTransposedTogether];
    hn::StoreInterleaved4(line(0), line(1), line(2), line(3), Tag(), rows);
    for (size_t i = 0; i < kCount; ++i) {
      std::memcpy(out + (lane + i) * row_step, rows + i * kTransposedTogether,
                  kTransposedTogether * sizeof(float));
    }
  }
}

void packBf16OnTarget(const uint32_t* low, const uint32_t* high, uint32_t* out, size_t count) {
  const auto packed = [](Words x, Words y) HWY_ATTR {
    return hn::Or(hn::ShiftRight<16>(roundedToBf16(x)), roundedToBf16(y));
  };
  map(count, out, packed, low, high);
}

void packHalvesOnTarget(const uint32_t* low, const uint32_t* high, uint32_t* out, size_t count) {
  const auto packed = [](Words x, Words y) HWY_ATTR {
    return hn::Or(hn::And(x, words(isa::lowBits(16))), hn::ShiftLeft<16>(y));
  };
  map(count, out, packed, low, high);
}

void packRowsOnTarget(int bits, const std::byte* host, size_t pitch, uint32_t* out, size_t count) {
  switch (bits) {
    case 2: return packRowsOf<uint8_t, 2>(host, pitch, out, count);
    case 4: return packRowsOf<uint8_t, 4>(host, pitch, out, count);
    case 8: return packRowsOf<uint8_t, 8>(host, pitch, out, count);
    case 16: return packRowsOf<uint16_t, 16>(host, pitch, out, count);
    default: std::memcpy(out, host, 4 * count);
  }
}

void unpackRowsOnTarget(int bits, const uint32_t* in, std::byte* host, size_t pitch, size_t count) {
  switch (bits) {
    case 2: return unpackRowsOf<uint8_t, 2>(in, host, pitch, count);
    case 4: return unpackRowsOf<uint8_t, 4>(in, host, pitch, count);
    case 8: return unpackRowsOf<uint8_t, 8>(in, host, pitch, count);
    case 16: return unpackRowsOf<uint16_t, 16>(in, host, pitch, count);
    default: std::memcpy(host, in, 4 * count);
  }
}

void extractFieldOnTarget(int bits, int slot, const uint32_t* in, uint32_t* codes, size_t count) {
  const int shift = bits * slot;
  const uint32_t field = isa::lowBits(bits);
  size_t i = wholeVectors(count);
  map(
      i, codes,
      [&](Words w) HWY_ATTR { return hn::And(hn::ShiftRightSame(w, shift), words(field)); }, in);
  for (; i < count; ++i) codes[i] = in[i] >> shift & field;
}

void insertFieldOnTarget(int bits, int slot, const uint32_t* codes, uint32_t* out, size_t count) {
  const int shift = bits * slot;
  const uint32_t field = isa::lowBits(bits) << shift;
  const auto insert = [&](Words code, Words old) HWY_ATTR {
    return hn::Or(hn::And(hn::ShiftLeftSame(code, shift), words(field)),
                  hn::AndNot(words(field), old));
  };
  size_t i = wholeVectors(count);
  map(i, out, insert, codes, out);
  for (; i < count; ++i) out[i] = (codes[i] << shift & field) | (out[i] & ~field);
}

void loadCodesOnTarget(int bytes, const std::byte* host, uint32_t* codes, size_t count) {
  if (bytes == 1) return loadAs<uint8_t>(host, codes, count);
  if (bytes == 2) return loadAs<uint16_t>(host, codes, count);
  std::memcpy(codes, host, 4 * count);
}

void storeCodesOnTarget(int bytes, const uint32_t* codes, std::byte* host, size_t count) {
  if (bytes == 1) return storeAs<uint8_t>(codes, host, count);
  if (bytes == 2) return storeAs<uint16_t>(codes, host, count);
  std::memcpy(host, codes, 4 * count);
}

}  // namespace tpusim::sim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim::sim::simd {

const uint32_t* wideningTable(isa::Format format) {
  static const auto tables = [] {
    EnumArray<isa::Format, std::array<uint32_t, 256>> wide{};
    for (const isa::Format each : all<isa::Format>()) {
      for (uint32_t code = 0; code < 256; ++code) wide[each][code] = isa::widen(each, code);
    }
    return wide;
  }();
  return tables[format].data();
}

HWY_EXPORT(convertOnTarget);
void convert(isa::Format from, isa::Format to, const uint32_t* in, uint32_t* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(convertOnTarget)(from, to, in, out, count);
}

HWY_EXPORT(widenOnTarget);
void widen(isa::Format format, int slot, const uint32_t* words, uint32_t* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(widenOnTarget)(format, slot, words, out, count);
}

HWY_EXPORT(mxuOperandOnTarget);
void mxuOperand(isa::Format format, const uint32_t* vreg, int sublanes, Panels out) {
  HWY_DYNAMIC_DISPATCH(mxuOperandOnTarget)(format, vreg, sublanes, out);
}

HWY_EXPORT(transposeLinesOnTarget);
void transposeLines(const float* lines, float* out, size_t row_step) {
  HWY_DYNAMIC_DISPATCH(transposeLinesOnTarget)(lines, out, row_step);
}

HWY_EXPORT(packHalvesOnTarget);
void packHalves(const uint32_t* low, const uint32_t* high, uint32_t* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(packHalvesOnTarget)(low, high, out, count);
}

HWY_EXPORT(packBf16OnTarget);
void packBf16(const uint32_t* low, const uint32_t* high, uint32_t* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(packBf16OnTarget)(low, high, out, count);
}

HWY_EXPORT(packRowsOnTarget);
void packRows(int bits, const std::byte* host, size_t pitch, uint32_t* words, size_t count) {
  HWY_DYNAMIC_DISPATCH(packRowsOnTarget)(bits, host, pitch, words, count);
}

HWY_EXPORT(unpackRowsOnTarget);
void unpackRows(int bits, const uint32_t* words, std::byte* host, size_t pitch, size_t count) {
  HWY_DYNAMIC_DISPATCH(unpackRowsOnTarget)(bits, words, host, pitch, count);
}

HWY_EXPORT(extractFieldOnTarget);
void extractField(int bits, int slot, const uint32_t* words, uint32_t* codes, size_t count) {
  HWY_DYNAMIC_DISPATCH(extractFieldOnTarget)(bits, slot, words, codes, count);
}

HWY_EXPORT(insertFieldOnTarget);
void insertField(int bits, int slot, const uint32_t* codes, uint32_t* words, size_t count) {
  HWY_DYNAMIC_DISPATCH(insertFieldOnTarget)(bits, slot, codes, words, count);
}

HWY_EXPORT(loadCodesOnTarget);
void loadCodes(int bytes, const std::byte* host, uint32_t* codes, size_t count) {
  HWY_DYNAMIC_DISPATCH(loadCodesOnTarget)(bytes, host, codes, count);
}

HWY_EXPORT(storeCodesOnTarget);
void storeCodes(int bytes, const uint32_t* codes, std::byte* host, size_t count) {
  HWY_DYNAMIC_DISPATCH(storeCodesOnTarget)(bytes, codes, host, count);
}

}  // namespace tpusim::sim::simd
#endif
