// The recipes that reduce their argument and then evaluate a series.
#include <array>
#include <numbers>

#include "compiler/lower/sequences/long_multiply.h"
#include "compiler/lower/sequences/recipes.h"

namespace tpusim::compiler::recipes {
namespace {

using enum isa::Alu;

constexpr float kPi = std::numbers::pi_v<float>;
constexpr Operand kOne = immFloat(1);
constexpr int kMantissaBits = 23;

/// The sum over n below `terms` of `coefficient(n) * x^n`.
Operand series(Emitter& e, Operand x, int terms, auto&& coefficient) {
  const auto at = [&](int n) { return immFloat(static_cast<float>(coefficient(n))); };
  Operand sum = at(terms - 1);
  for (int n = terms - 2; n >= 0; --n) sum = e.real(kAdd, e.real(kMul, sum, x), at(n));
  return sum;
}

double alternating(int n) { return n % 2 == 0 ? 1 : -1; }
double factorial(int n) { return n <= 1 ? 1 : n * factorial(n - 1); }

Operand toReal(Emitter& e, Operand x) {
  return e.compute(Opcode::kVCvt, {x}, Format::kS32, Format::kF32);
}
Operand quotient(Emitter& e, Operand a, Operand b) { return e.real(kMul, a, reciprocal(e, b)); }
Operand exponentOf(Emitter& e, Operand size) {
  return e.integer(kShiftRight, size, imm(kMantissaBits));
}
/// The significand as an integer, including its implicit leading one.
Operand mantissaOf(Emitter& e, Operand x) {
  return e.integer(kOr, e.integer(kAnd, x, imm(isa::lowBits(kMantissaBits))),
                   imm(1 << kMantissaBits));
}
Operand nanIf(Emitter& e, Operand condition, Operand value) {
  return e.select(condition, imm(isa::kQuietNan), value);
}

/// |x| is `quarters` times pi / 2, plus a rest of at most pi / 4 either way.
struct Angle {
  Operand quarters;
  Operand sine;    ///< Of the rest.
  Operand cosine;  ///< Of the rest.
};

/// The 96 bits of 2 / pi that matter for a number with this exponent. The bits before them only add
/// whole turns.
std::array<Operand, 3> windowOfTwoOverPi(Emitter& e, Operand exponent) {
  constexpr uint32_t kWords[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
  const Operand first_bit = e.integer(kSub, exponent, imm(120));
  std::array<Operand, 4> words;
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = imm(kWords[i]);
    for (int skipped = 1; skipped + words.size() <= std::size(kWords); ++skipped)
      words[i] = e.select(e.integer(kGe, first_bit, imm(int64_t{32} * skipped)),
                          imm(kWords[i + skipped]), words[i]);
  }
  const Operand shift = e.integer(kAnd, first_bit, imm(31));
  std::array<Operand, 3> window;
  for (size_t i = 0; i < window.size(); ++i)
    window[i] = e.integer(kOr, e.integer(kShiftLeft, words[i], shift),
                          e.integer(kShiftRight, words[i + 1], e.integer(kSub, imm(32), shift)));
  return window;
}

/// Multiplies by 2 / pi in fixed point, with 2 bits before the point and 62 after (Payne and Hanek,
/// 1983).
Angle angleOf(Emitter& e, Operand x) {
  const Operand size = magnitudeOf(e, x);
  const Operand mantissa = mantissaOf(e, x);
  const auto [first, second, third] = windowOfTwoOverPi(e, exponentOf(e, size));
  auto [low, high] = multiplyMantissa(e, mantissa, {third, second, first});

  const Operand quarters = e.integer(kShiftRight, e.integer(kAdd, high, imm(1 << 29)), imm(30));
  high = e.integer(kSub, high, e.integer(kShiftLeft, quarters, imm(30)));
  // The rest is converted in pieces that f32 holds exactly, because near a multiple of pi / 2 the
  // leading pieces cancel.
  const auto piece = [&](Operand bits, float weight) {
    return e.real(kMul, toReal(e, bits), immFloat(weight));
  };
  const Operand middle =
      e.integer(kOr, e.integer(kShiftLeft, e.integer(kAnd, high, imm(0xff)), imm(14)),
                e.integer(kShiftRight, low, imm(18)));
  const Operand fraction =
      e.real(kAdd,
             e.real(kAdd, piece(e.integer(kShiftRightSigned, high, imm(8)), 0x1p-22F),
                    piece(middle, 0x1p-44F)),
             piece(e.integer(kAnd, low, imm(isa::lowBits(18))), 0x1p-62F));

  const Operand is_small = e.real(kLt, size, immFloat(kPi / 4));
  const Operand rest = e.select(is_small, size, e.real(kMul, fraction, immFloat(kPi / 2)));
  const Operand square = e.real(kMul, rest, rest);
  return {e.select(is_small, imm(0), quarters),
          e.real(kMul, rest,
                 series(e, square, 5, [](int n) { return alternating(n) / factorial(2 * n + 1); })),
          series(e, square, 6, [](int n) { return alternating(n) / factorial(2 * n); })};
}

Operand isOdd(Emitter& e, Operand count) {
  return e.integer(kNe, e.integer(kAnd, count, imm(1)), imm(0));
}

/// The sine of the angle's rest plus this many quarter turns.
Operand sineOf(Emitter& e, const Angle& angle, Operand quarters) {
  return e.integer(kXor, e.select(isOdd(e, quarters), angle.cosine, angle.sine),
                   signOf(e, e.integer(kShiftLeft, quarters, imm(30))));
}

}  // namespace

Operand sin(Emitter& e, Operand x) {
  const Angle angle = angleOf(e, x);
  return nanIf(e, e.real(kWeird, x),
               e.integer(kXor, sineOf(e, angle, angle.quarters), signOf(e, x)));
}

Operand cos(Emitter& e, Operand x) {
  const Angle angle = angleOf(e, x);
  return nanIf(e, e.real(kWeird, x), sineOf(e, angle, e.integer(kAdd, angle.quarters, imm(1))));
}

Operand tan(Emitter& e, Operand x) { return quotient(e, sin(e, x), cos(e, x)); }

Operand atan2(Emitter& e, Operand y, Operand x) {
  const Operand rise = magnitudeOf(e, y);
  const Operand run = magnitudeOf(e, x);
  // Only the ratio matters, so both are scaled to where neither a sum nor a reciprocal leaves the
  // range.
  const Operand larger = e.real(kMax, rise, run);
  const Operand scale =
      e.select(e.real(kGt, larger, immFloat(0x1p64F)), immFloat(0x1p-32F),
               e.select(e.real(kLt, larger, immFloat(0x1p-64F)), immFloat(0x1p32F), kOne));
  const Operand high = e.real(kMul, larger, scale);
  const Operand low = e.real(kMul, e.real(kMin, rise, run), scale);
  // Above pi / 8 the angle is counted from pi / 4, which keeps the series short.
  const Operand is_wide =
      e.real(kGt, low, e.real(kMul, high, immFloat(std::numbers::sqrt2_v<float> - 1)));
  const Operand slope = quotient(e, e.select(is_wide, e.real(kSub, low, high), low),
                                 e.select(is_wide, e.real(kAdd, low, high), high));
  Operand angle = e.real(kMul, slope, series(e, e.real(kMul, slope, slope), 9, [](int n) {
                           return alternating(n) / (2 * n + 1);
                         }));
  angle = e.select(is_wide, e.real(kAdd, angle, immFloat(kPi / 4)), angle);
  angle = e.select(e.real(kEq, low, imm(isa::kInfinity)), immFloat(kPi / 4), angle);
  angle = e.select(e.real(kEq, high, imm(0)), imm(0), angle);
  angle = e.select(e.real(kGt, rise, run), e.real(kSub, immFloat(kPi / 2), angle), angle);
  angle = e.select(e.integer(kLt, x, imm(0)), e.real(kSub, immFloat(kPi), angle), angle);
  return e.integer(kOr, angle, signOf(e, y));
}

/// Taylor's series below 1, and above it formula 7.1.26 of Abramowitz and Stegun.
Operand erf(Emitter& e, Operand x) {
  const Operand size = magnitudeOf(e, x);
  const Operand square = e.real(kMul, x, x);
  const Operand near =
      e.real(kMul, x, series(e, square, 11, [](int n) {
               return 2 * std::numbers::inv_sqrtpi * alternating(n) / factorial(n) / (2 * n + 1);
             }));
  static constexpr double kTail[] = {0.254829592, -0.284496736, 1.421413741, -1.453152027,
                                     1.061405429};
  const Operand t = reciprocal(e, e.real(kAdd, e.real(kMul, size, immFloat(0.3275911F)), kOne));
  const Operand tail =
      e.real(kMul, e.real(kMul, t, series(e, t, std::size(kTail), [](int n) { return kTail[n]; })),
             exp(e, e.real(kSub, imm(0), square)));
  return e.select(e.real(kLt, size, kOne), near,
                  e.integer(kOr, e.real(kSub, kOne, tail), signOf(e, x)));
}

/// If the significands are a and m, and the exponents differ by d, the remainder's significand is a
/// * 2^d modulo m.
Operand remainder(Emitter& e, Operand x, Operand y) {
  const Operand size = magnitudeOf(e, x);
  const Operand divisor = magnitudeOf(e, y);
  const Operand modulus = mantissaOf(e, y);
  const Operand inverse = reciprocal(e, toReal(e, modulus));
  const auto reduced = [&](Operand whole, Operand estimate) {
    const Operand times =
        e.compute(Opcode::kVCvt, {e.real(kRound, e.real(kMul, estimate, inverse))}, Format::kF32,
                  Format::kS32);
    return e.integer(kSub, whole, e.integer(kMul, times, modulus));
  };
  // The product overflows 32 bits, but its difference from the estimated multiple of m fits in a
  // word.
  const auto product = [&](Operand a, Operand b) {
    const Operand rest = reduced(e.integer(kMul, a, b), e.real(kMul, toReal(e, a), toReal(e, b)));
    return reduced(rest, toReal(e, rest));
  };
  const Operand distance = e.integer(kSub, exponentOf(e, size), exponentOf(e, divisor));
  Operand power = e.integer(kShiftLeft, imm(1), e.integer(kShiftRight, distance, imm(4)));
  for (int bit = 3; bit >= 0; --bit)
    power = product(power,
                    e.integer(kShiftLeft, power,
                              e.integer(kAnd, e.integer(kShiftRight, distance, imm(bit)), imm(1))));
  Operand rest = product(power, mantissaOf(e, x));
  rest = e.select(e.integer(kLt, rest, imm(0)), e.integer(kAdd, rest, modulus), rest);

  const Operand scaled = e.real(kMul, e.real(kMul, toReal(e, rest), immFloat(0x1p-23F)),
                                e.integer(kAnd, y, imm(isa::kInfinity)));
  const Operand value =
      e.select(e.real(kLt, size, divisor), x, e.integer(kOr, scaled, signOf(e, x)));
  return e.select(e.real(kGt, divisor, imm(0)), nanIf(e, e.real(kWeird, x), value),
                  imm(isa::kQuietNan));
}

}  // namespace tpusim::compiler::recipes
