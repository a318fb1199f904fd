// Number formats. A *code* is an element's bits, in the low end of a word. Its *wide* form is the
// same number as a whole word: f32 bits for a float, a sign- or zero-extended integer otherwise.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tpusim::isa {

enum class Format : uint8_t {
  kNone,
  kF32,
  kBf16,
  kE4m3fn,
  kE5m2,
  kE4m3b11fnuz,
  kE2m1,
  kE8m0,
  kS32,
  kU32,
  kS16,
  kU16,
  kS8,
  kU8,
  kS4,
  kU4,
  kS2,
  kU2,
  kCount
};

/// The name in listings and generation files, such as "bf16".
std::string_view nameOf(Format format);
/// The name that NumPy and ml_dtypes use, such as "bfloat16".
std::string_view numpyNameOf(Format format);
/// Accepts either kind of name.
std::optional<Format> formatNamed(std::string_view name);

int bitsOf(Format format);
bool isFloat(Format format);
bool isSigned(Format format);
Format integerFormat(int bits, bool is_signed);
/// f32, s32 or u32: the format of the wide form.
Format wideFormat(Format format);

/// Elements per 32-bit word.
inline int packingOf(Format format) { return 32 / bitsOf(format); }
/// Bytes per element in a host array, where 2- and 4-bit elements take a byte each.
inline int hostBytesOf(Format format) { return (bitsOf(format) + 7) / 8; }
constexpr uint32_t lowBits(int bits) { return bits >= 32 ? ~0U : (1U << bits) - 1; }

constexpr uint32_t kSignBit = 0x80000000;
constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kQuietNan = 0x7fc00000;
constexpr uint32_t wordOf(float value) { return std::bit_cast<uint32_t>(value); }
constexpr float floatOf(uint32_t word) { return std::bit_cast<float>(word); }
/// Replaces an f32 subnormal by the zero of its sign.
constexpr uint32_t flushed(uint32_t word) { return word & kInfinity ? word : word & kSignBit; }

/// A signed float format, as bit manipulation needs it. The codes here have no sign.
struct FloatFields {
  int mantissa;
  int bias;
  uint32_t largest_finite;
  uint32_t on_overflow;
  uint32_t on_nan;
  /// Whether the bit pattern of -0 means NaN instead. `on_overflow` and `on_nan` are then that
  /// pattern.
  bool lacks_minus_zero;
};
FloatFields fieldsOf(Format format);

/// The exact value of a code.
double decode(Format format, uint32_t code);
/// The code nearest to `value`, ties to even, with ml_dtypes' rules for overflow. Integers truncate
/// and saturate.
uint32_t encode(Format format, double value);

/// The wide form of a code. Always exact.
uint32_t widen(Format format, uint32_t code);
/// The code for a wide value, as the chip narrows: f32 subnormals flush before rounding, and
/// integers drop their high bits.
uint32_t narrow(Format format, uint32_t wide);

}  // namespace tpusim::isa
