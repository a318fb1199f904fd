#include "isa/format.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "isa/shape.h"

namespace tpusim::isa {
namespace {

/// The kind of number; for floats, which codes are not finite.
enum class Family : uint8_t {
  kSigned,
  kUnsigned,
  kIeee,          // The top exponent holds infinities and NaNs.
  kTopIsNan,      // No infinity; the largest magnitude is NaN.
  kMinusZeroNan,  // No infinity; the code of -0 is NaN.
  kFinite,
  kExponent,  // A bare power of two, without sign or zero; the top code is NaN.
};

struct Row {
  std::string_view name;
  std::string_view numpy_name;
  int bits;
  Family family;
  int mantissa = 0;
  int bias = 0;
};

constexpr EnumArray<Format, Row> kFormats = {{{
    {"", "", 32, Family::kUnsigned},
    {"f32", "float32", 32, Family::kIeee, 23, 127},
    {"bf16", "bfloat16", 16, Family::kIeee, 7, 127},
    {"e4m3fn", "float8_e4m3fn", 8, Family::kTopIsNan, 3, 7},
    {"e5m2", "float8_e5m2", 8, Family::kIeee, 2, 15},
    {"e4m3b11fnuz", "float8_e4m3b11fnuz", 8, Family::kMinusZeroNan, 3, 11},
    {"e2m1", "float4_e2m1fn", 4, Family::kFinite, 1, 1},
    {"e8m0", "float8_e8m0fnu", 8, Family::kExponent, 0, 127},
    {"s32", "int32", 32, Family::kSigned},
    {"u32", "uint32", 32, Family::kUnsigned},
    {"s16", "int16", 16, Family::kSigned},
    {"u16", "uint16", 16, Family::kUnsigned},
    {"s8", "int8", 8, Family::kSigned},
    {"u8", "uint8", 8, Family::kUnsigned},
    {"s4", "int4", 4, Family::kSigned},
    {"u4", "uint4", 4, Family::kUnsigned},
    {"s2", "int2", 2, Family::kSigned},
    {"u2", "uint2", 2, Family::kUnsigned},
}}};

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

uint32_t signOf(const Row& row) { return 1U << (row.bits - 1); }

/// The largest finite code of a signed float format. Larger magnitudes are infinity or NaN.
uint32_t largestFinite(const Row& row) {
  const uint32_t top = signOf(row) - 1;
  if (row.family == Family::kIeee) return top - (1U << row.mantissa);
  return row.family == Family::kTopIsNan ? top - 1 : top;
}

double decodeFloat(const Row& row, uint32_t code) {
  if (row.family == Family::kExponent) {
    return code == lowBits(row.bits) ? kNan : std::ldexp(1.0, static_cast<int>(code) - row.bias);
  }
  if (row.family == Family::kMinusZeroNan && code == signOf(row)) return kNan;
  const uint32_t magnitude = code & (signOf(row) - 1);
  const uint32_t fraction = magnitude & lowBits(row.mantissa);
  const int exponent = static_cast<int>(magnitude >> row.mantissa);
  double value = 0;
  if (magnitude > largestFinite(row)) {
    value = row.family == Family::kIeee && fraction == 0 ? HUGE_VAL : kNan;
  } else {
    value = std::ldexp(fraction + (exponent ? 1U << row.mantissa : 0),
                       std::max(exponent, 1) - row.bias - row.mantissa);
  }
  return code & signOf(row) ? -value : value;
}

uint32_t encodeExponent(const Row& row, double value) {
  const int nan = static_cast<int>(lowBits(row.bits));
  if (!(value > 0) || std::isinf(value)) return nan;
  const int exponent = std::ilogb(value);
  const int rounded = exponent + (std::ldexp(value, -exponent) >= 1.5 ? 1 : 0);
  return std::clamp(rounded + row.bias, 0, nan);
}

uint32_t encodeFloat(const Row& row, double value) {
  if (row.family == Family::kExponent) return encodeExponent(row, value);
  const uint32_t sign = std::signbit(value) ? signOf(row) : 0;
  const uint32_t largest = largestFinite(row);
  if (std::isnan(value)) {
    if (row.family == Family::kIeee) return (largest + 1) | 1U << (row.mantissa - 1);
    return row.family == Family::kTopIsNan ? largest + 1 : signOf(row);
  }
  // Codes rise with magnitude, so a significand that rounds up carries into the exponent.
  const double size = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(size == 0 ? 0 : std::ilogb(size) + row.bias, 1);
  const double significand = std::nearbyint(std::ldexp(size, row.mantissa + row.bias - exponent));
  const double magnitude = std::ldexp(exponent - 1, row.mantissa) + significand;
  if (row.family == Family::kMinusZeroNan) {
    if (magnitude == 0) return 0;
    if (magnitude > largest) return signOf(row);
  }
  const uint32_t overflow = row.family == Family::kFinite ? largest : largest + 1;
  return sign | (magnitude > largest ? overflow : static_cast<uint32_t>(magnitude));
}

}  // namespace

std::string_view nameOf(Format format) { return kFormats[format].name; }
std::string_view numpyNameOf(Format format) { return kFormats[format].numpy_name; }
int bitsOf(Format format) { return kFormats[format].bits; }
bool isFloat(Format format) { return kFormats[format].family >= Family::kIeee; }
bool isSigned(Format format) { return kFormats[format].family == Family::kSigned; }

std::optional<Format> formatNamed(std::string_view name) {
  for (const Format format : all<Format>()) {
    if (format == Format::kNone) continue;
    if (nameOf(format) == name || numpyNameOf(format) == name) return format;
  }
  return std::nullopt;
}

Format integerFormat(int bits, bool is_signed) {
  for (const Format format : all<Format>()) {
    if (format == Format::kNone || isFloat(format)) continue;
    if (bitsOf(format) == bits && isSigned(format) == is_signed) return format;
  }
  return Format::kNone;
}

Format wideFormat(Format format) {
  if (isFloat(format)) return Format::kF32;
  return isSigned(format) ? Format::kS32 : Format::kU32;
}

FloatFields fieldsOf(Format format) {
  // Conversions of vectors ask for these for every line.
  static const auto all_fields = [] {
    EnumArray<Format, FloatFields> fields{};
    for (const Format each : all<Format>()) {
      if (!isFloat(each)) continue;
      const Row& row = kFormats[each];
      fields[each] = {row.mantissa,           row.bias,
                      largestFinite(row),     encodeFloat(row, HUGE_VAL),
                      encodeFloat(row, kNan), row.family == Family::kMinusZeroNan};
    }
    return fields;
  }();
  return all_fields[format];
}

double decode(Format format, uint32_t code) {
  if (isFloat(format)) return decodeFloat(kFormats[format], code & lowBits(bitsOf(format)));
  const uint32_t wide = widen(format, code);
  return isSigned(format) ? static_cast<double>(static_cast<int32_t>(wide)) : wide;
}

uint32_t encode(Format format, double value) {
  if (isFloat(format)) return encodeFloat(kFormats[format], value);
  const int bits = bitsOf(format);
  const double low = isSigned(format) ? -std::ldexp(1.0, bits - 1) : 0;
  const double clamped = std::isnan(value) ? 0 : std::clamp(value, low, low + lowBits(bits));
  return static_cast<uint32_t>(static_cast<int64_t>(clamped)) & lowBits(bits);
}

uint32_t widen(Format format, uint32_t code) {
  const int spare = 32 - bitsOf(format);
  if (format == Format::kF32 || format == Format::kBf16) return code << spare;
  if (isFloat(format)) return wordOf(static_cast<float>(decode(format, code)));
  if (isSigned(format)) return static_cast<int32_t>(code << spare) >> spare;
  return code & lowBits(bitsOf(format));
}

uint32_t narrow(Format format, uint32_t wide) {
  if (!isFloat(format) || format == Format::kF32) return wide & lowBits(bitsOf(format));
  return encode(format, floatOf(flushed(wide)));
}

}  // namespace tpusim::isa
