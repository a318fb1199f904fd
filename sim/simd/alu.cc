// The VPU's and the EUP's arithmetic.
#include "sim/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/simd/alu.cc"
#include <hwy/foreach_target.h>

#include "sim/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tpusim::sim::simd::HWY_NAMESPACE {
namespace {

using isa::Alu;
using isa::Format;

/// Horner's rule, highest power first. Not fused, because not every target can.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, double first, Rest... rest) {
  Floats sum = floats(static_cast<float>(first));
  ((sum = hn::Add(hn::Mul(sum, x), floats(static_cast<float>(rest)))), ...);
  return sum;
}

/// 2^x = 2^n * 2^f with |f| <= 1/2, and the Taylor series of e^(f ln 2). The result is never
/// subnormal, and it is 1 for a subnormal x, so neither needs flushing.
HWY_INLINE Floats pow2(Floats x) {
  const Floats clamped = hn::Min(hn::Max(x, floats(-126)), floats(128));
  // Adding this rounds to a whole number, and leaves n in the low bits.
  const Floats rounder = floats(0x1.8p23F);
  const Floats rounded = hn::Add(clamped, rounder);
  const Floats series = polynomial(hn::Sub(clamped, hn::Sub(rounded, rounder)), 1.5252733804e-5,
                                   1.5403530393e-4, 1.3333558146e-3, 9.6181291076e-3,
                                   5.5504108665e-2, 2.4022650696e-1, 6.9314718056e-1, 1.0);
  const Floats value = asFloats(hn::Add(asWords(series), hn::ShiftLeft<23>(asWords(rounded))));
  return hn::IfThenElse(hn::IsNaN(x), asFloats(words(isa::kQuietNan)),
                        hn::IfThenZeroElse(hn::Lt(x, floats(-126)), value));
}

/// x = 2^n * m with m within a factor sqrt(2) of 1, and ln m = 2 atanh((m - 1) / (m + 1)).
HWY_INLINE Floats log2(Floats x) {
  const Ints n = hn::ShiftRight<23>(hn::Sub(asInts(x), asInts(floats(0.70710678F))));
  const Floats m = asFloats(hn::Sub(asInts(x), hn::ShiftLeft<23>(n)));
  const Floats s = hn::Div(hn::Sub(m, floats(1)), hn::Add(m, floats(1)));
  constexpr double kScale = 2.8853900817779268;  // 2 / ln 2.
  const Floats series =
      polynomial(hn::Mul(s, s), kScale / 9, kScale / 7, kScale / 5, kScale / 3, kScale);
  Floats value = hn::Add(hn::ConvertTo(FloatTag(), n), hn::Mul(s, series));
  value = hn::IfThenElse(hn::IsFinite(x), value, x);
  value = hn::IfThenElse(hn::Lt(x, floats(0)), asFloats(words(isa::kQuietNan)), value);
  return hn::IfThenElse(hn::Eq(x, floats(0)), hn::Neg(hn::Inf(FloatTag())), value);
}

/// Below 1, Lambert's continued fraction; above, 1 - 2 / (e^2x + 1).
HWY_INLINE Floats tanh(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats square = hn::Mul(x, x);
  Floats tail = floats(11);
  for (const float odd : {9.0F, 7.0F, 5.0F, 3.0F, 1.0F}) {
    tail = hn::Add(floats(odd), hn::Div(square, tail));
  }
  const Floats growth = hn::Add(pow2(hn::Mul(size, floats(2.88539008F))), floats(1));
  const Floats large = hn::Sub(floats(1), hn::Div(floats(2), growth));
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, floats(1)), hn::Div(size, tail), large), x);
}

/// Hosts differ in which of two zeros they pick, so both orders are tried, and the signs combined.
template <bool kLowest>
HWY_INLINE Floats extreme(Floats a, Floats b) {
  const Floats chosen =
      kLowest ? hn::Or(hn::Min(a, b), hn::Min(b, a)) : hn::And(hn::Max(a, b), hn::Max(b, a));
  return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::IsNaN(b)), asFloats(words(isa::kQuietNan)),
                        chosen);
}

/// The operands and the result of one call.
struct Call {
  const uint32_t* a;
  const uint32_t* b;
  uint32_t* out;
  size_t count;

  template <typename Function>
  HWY_INLINE void onWords(Function function) const {
    map(count, out, function, a, b);
  }

  template <typename Function>
  HWY_INLINE void onFloat(Function function) const {
    map(count, out, [&](Words x) HWY_ATTR { return result(function(operand(x))); }, a);
  }

  template <typename Function>
  HWY_INLINE void onFloats(Format format, Function function) const {
    const auto wide = [&](Words x, Words y) HWY_ATTR { return function(operand(x), operand(y)); };
    if (format == Format::kF32) {
      return onWords([&](Words x, Words y) HWY_ATTR { return result(wide(x, y)); });
    }
    onWords([&](Words x, Words y) HWY_ATTR {
      const Words top = words(0xffff0000);
      const Floats low = wide(hn::ShiftLeft<16>(x), hn::ShiftLeft<16>(y));
      const Floats high = wide(hn::And(x, top), hn::And(y, top));
      return hn::Or(hn::ShiftRight<16>(roundedToBf16(asWords(low))), roundedToBf16(asWords(high)));
    });
  }

  /// As `onFloats`, for a sum or a difference. One that is zero, or too large for a subnormal
  /// operand to show in it, is right as the host gives it.
  template <typename Function>
  HWY_INLINE void onSums(Format format, Function function) const {
    if (format != Format::kF32) return onFloats(format, function);
    onWords([&](Words x, Words y) HWY_ATTR {
      const Floats sum = function(asFloats(x), asFloats(y));
      const auto is_right = hn::Or(hn::Gt(hn::Abs(sum), floats(0x1p-100F)), hn::Eq(sum, floats(0)));
      if (HWY_LIKELY(hn::AllTrue(FloatTag(), is_right))) return asWords(sum);
      return result(function(operand(x), operand(y)));
    });
  }

  /// As `onFloats`, for a minimum or a maximum. Flushing keeps the order of two numbers, so it is
  /// enough to flush the one that is chosen.
  template <bool kLowest>
  HWY_INLINE void onExtremes(Format format) const {
    const auto function = [](Floats x, Floats y) HWY_ATTR { return extreme<kLowest>(x, y); };
    if (format != Format::kF32) return onFloats(format, function);
    onWords([&](Words x, Words y)
                HWY_ATTR { return asWords(operand(asWords(function(asFloats(x), asFloats(y))))); });
  }
};

template <typename Tag, typename Read>
HWY_INLINE void compare(Alu alu, Format format, const Call& call, Tag tag, Read read) {
  const auto holds = [&](auto test) HWY_ATTR {
    const auto whole = [&](Words x, Words y) HWY_ATTR {
      return asWords(hn::VecFromMask(tag, test(read(x), read(y))));
    };
    if (format != Format::kBf16) return call.onWords(whole);
    call.onWords([&](Words x, Words y) HWY_ATTR {
      const Words top = words(0xffff0000);
      const Words low = whole(hn::ShiftLeft<16>(x), hn::ShiftLeft<16>(y));
      return hn::Or(hn::ShiftRight<16>(low), hn::And(whole(hn::And(x, top), hn::And(y, top)), top));
    });
  };
  using V = hn::Vec<Tag>;
  switch (alu) {
    case Alu::kEq: return holds([](V x, V y) HWY_ATTR { return hn::Eq(x, y); });
    case Alu::kNe: return holds([](V x, V y) HWY_ATTR { return hn::Not(hn::Eq(x, y)); });
    case Alu::kLt: return holds([](V x, V y) HWY_ATTR { return hn::Lt(x, y); });
    case Alu::kGt: return holds([](V x, V y) HWY_ATTR { return hn::Gt(x, y); });
    case Alu::kLe:
      return holds([](V x, V y) HWY_ATTR { return hn::Or(hn::Lt(x, y), hn::Eq(x, y)); });
    default: return holds([](V x, V y) HWY_ATTR { return hn::Or(hn::Gt(x, y), hn::Eq(x, y)); });
  }
}

void evaluateFloat(Alu alu, Format format, const Call& call) {
  switch (alu) {
    case Alu::kAdd:
      return call.onSums(format, [](Floats x, Floats y) HWY_ATTR { return hn::Add(x, y); });
    case Alu::kSub:
      return call.onSums(format, [](Floats x, Floats y) HWY_ATTR { return hn::Sub(x, y); });
    case Alu::kMul:
      return call.onFloats(format, [](Floats x, Floats y) HWY_ATTR { return hn::Mul(x, y); });
    case Alu::kMin: return call.onExtremes<true>(format);
    case Alu::kMax: return call.onExtremes<false>(format);
    case Alu::kFloor:
      return call.onFloat([](Floats x) HWY_ATTR { return hn::CopySign(hn::Floor(x), x); });
    case Alu::kCeil:
      return call.onFloat([](Floats x) HWY_ATTR { return hn::CopySign(hn::Ceil(x), x); });
    case Alu::kRound:
      return call.onFloat([](Floats x) HWY_ATTR { return hn::CopySign(hn::Round(x), x); });
    case Alu::kPow2:
      return call.onWords([](Words x, Words /*unused*/)
                              HWY_ATTR { return asWords(pow2(asFloats(x))); });
    case Alu::kLog2: return call.onFloat([](Floats x) HWY_ATTR { return log2(x); });
    case Alu::kTanh: return call.onFloat([](Floats x) HWY_ATTR { return tanh(x); });
    case Alu::kReciprocal:
      return call.onFloat([](Floats x) HWY_ATTR { return hn::Div(floats(1), x); });
    case Alu::kRsqrt:
      return call.onFloat([](Floats x) HWY_ATTR { return hn::Div(floats(1), hn::Sqrt(x)); });
    case Alu::kWeird:
      return call.onWords([](Words x, Words /*unused*/) HWY_ATTR {
        return asWords(hn::VecFromMask(FloatTag(), hn::Not(hn::IsFinite(asFloats(x)))));
      });
    default:
      return compare(alu, format, call, FloatTag(), [](Words x) HWY_ATTR { return operand(x); });
  }
}

void evaluateInteger(Alu alu, Format format, const Call& call) {
  // Flipping the top bit puts unsigned numbers in signed order.
  const uint32_t bias = format == Format::kU32 ? isa::kSignBit : 0;
  const auto ordered = [&](Words x) HWY_ATTR { return asInts(hn::Xor(x, words(bias))); };
  const auto restored = [&](Ints x) HWY_ATTR { return hn::Xor(asWords(x), words(bias)); };
  switch (alu) {
    case Alu::kAdd: return call.onWords([](Words x, Words y) HWY_ATTR { return hn::Add(x, y); });
    case Alu::kSub: return call.onWords([](Words x, Words y) HWY_ATTR { return hn::Sub(x, y); });
    case Alu::kMul: return call.onWords([](Words x, Words y) HWY_ATTR { return hn::Mul(x, y); });
    case Alu::kMin:
      return call.onWords([&](Words x, Words y)
                              HWY_ATTR { return restored(hn::Min(ordered(x), ordered(y))); });
    case Alu::kMax:
      return call.onWords([&](Words x, Words y)
                              HWY_ATTR { return restored(hn::Max(ordered(x), ordered(y))); });
    default: return compare(alu, format, call, IntTag(), ordered);
  }
}

HWY_INLINE Words leadingZeros(Words x) {
  for (int shift = 1; shift < 32; shift *= 2) x = hn::Or(x, hn::ShiftRightSame(x, shift));
  return hn::PopulationCount(hn::Not(x));
}

}  // namespace

void evaluateOnTarget(Alu alu, Format format, const uint32_t* a, const uint32_t* b, uint32_t* out,
                      size_t count) {
  const Call call{a, b, out, count};
  const auto limited = [](Words y) HWY_ATTR { return hn::Min(y, words(31)); };
  const auto unless_all_out = [&](Words y, Words value) HWY_ATTR {
    return hn::IfThenElseZero(hn::Eq(limited(y), y), value);
  };
  switch (alu) {
    case Alu::kMove: return call.onWords([](Words x, Words /*unused*/) HWY_ATTR { return x; });
    case Alu::kAnd: return call.onWords([](Words x, Words y) HWY_ATTR { return hn::And(x, y); });
    case Alu::kOr: return call.onWords([](Words x, Words y) HWY_ATTR { return hn::Or(x, y); });
    case Alu::kXor: return call.onWords([](Words x, Words y) HWY_ATTR { return hn::Xor(x, y); });
    case Alu::kShiftLeft:
      return call.onWords([&](Words x, Words y)
                              HWY_ATTR { return unless_all_out(y, hn::Shl(x, limited(y))); });
    case Alu::kShiftRight:
      return call.onWords([&](Words x, Words y)
                              HWY_ATTR { return unless_all_out(y, hn::Shr(x, limited(y))); });
    case Alu::kShiftRightSigned:
      return call.onWords([&](Words x, Words y)
                              HWY_ATTR { return asWords(hn::Shr(asInts(x), asInts(limited(y)))); });
    case Alu::kLeadingZeros:
      return call.onWords([](Words x, Words /*unused*/) HWY_ATTR { return leadingZeros(x); });
    case Alu::kPopCount:
      return call.onWords([](Words x, Words /*unused*/)
                              HWY_ATTR { return hn::PopulationCount(x); });
    default:
      return isa::isFloat(format) ? evaluateFloat(alu, format, call)
                                  : evaluateInteger(alu, format, call);
  }
}

__attribute__((no_builtin)) void copyOnTarget(const uint32_t* in, uint32_t* out, size_t count) {
  map(count, out, [](Words w) HWY_ATTR { return w; }, in);
}

__attribute__((no_builtin)) void fillOnTarget(uint32_t word, uint32_t* out, size_t count) {
  map(count, out, [=]() HWY_ATTR { return words(word); });
}

void selectOnTarget(const uint32_t* mask, const uint32_t* yes, const uint32_t* no, uint32_t* out,
                    size_t count) {
  const auto blend = [](Words m, Words y, Words n)
                         HWY_ATTR { return hn::Or(hn::And(m, y), hn::AndNot(m, n)); };
  map(count, out, blend, mask, yes, no);
}

}  // namespace tpusim::sim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim::sim::simd {

HWY_EXPORT(evaluateOnTarget);
void evaluate(isa::Alu alu, isa::Format format, const uint32_t* a, const uint32_t* b, uint32_t* out,
              size_t count) {
  HWY_DYNAMIC_DISPATCH(evaluateOnTarget)(alu, format, a, b, out, count);
}

HWY_EXPORT(copyOnTarget);
void copy(const uint32_t* in, uint32_t* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(copyOnTarget)(in, out, count);
}

HWY_EXPORT(fillOnTarget);
void fill(uint32_t word, uint32_t* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(fillOnTarget)(word, out, count);
}

HWY_EXPORT(selectOnTarget);
void select(const uint32_t* mask, const uint32_t* yes, const uint32_t* no, uint32_t* out,
            size_t count) {
  HWY_DYNAMIC_DISPATCH(selectOnTarget)(mask, yes, no, out, count);
}

}  // namespace tpusim::sim::simd
#endif
