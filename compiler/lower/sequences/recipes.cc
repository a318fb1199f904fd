#include "compiler/lower/sequences/recipes.h"

#include <numbers>

#include "compiler/lower/sequences/long_multiply.h"

namespace tpusim::compiler::recipes {
namespace {

using enum isa::Alu;

constexpr Operand kOne = immFloat(1);
constexpr Operand kHalf = immFloat(0.5);
constexpr Operand kInfinity = imm(isa::kInfinity);

/// Keeps the unrefined estimate for zeros and infinities. It is already exact there, and a Newton
/// step would turn it into NaN.
Operand unlessWeird(Emitter& e, Operand x, Operand estimate, Operand refined) {
  return e.select(e.mask(kOr, e.real(kWeird, x), e.real(kWeird, estimate)), estimate, refined);
}

Operand refineRsqrt(Emitter& e, Operand x, Operand estimate) {
  if (!e.chip().vpu.refines_estimates) return estimate;
  const Operand nearly_one = e.real(kMul, e.real(kMul, estimate, x), estimate);
  return e.real(kMul, estimate, e.real(kSub, immFloat(1.5), e.real(kMul, nearly_one, kHalf)));
}

/// Divides by multiplying with the rounded-up reciprocal (Granlund and Montgomery, 1994).
Operand divideByConstant(Emitter& e, Operand a, uint32_t divisor) {
  const int bits = std::bit_width(divisor - 1);
  const uint64_t excess = (uint64_t{1} << bits) - divisor;
  const Operand high = multiplyHigh(e, a, imm(static_cast<int64_t>((excess << 32) / divisor + 1)));
  const Operand mean =
      e.integer(kAdd, high, e.integer(kShiftRight, e.integer(kSub, a, high), imm(1)));
  return e.integer(kShiftRight, mean, imm(bits - 1));
}

/// Returns the quotient and the remainder. A divisor that varies takes restoring division, a bit at
/// a time. Its length is within the 318 to 347 instructions measured on v4.
std::pair<Operand, Operand> divideUnsigned(Emitter& e, Operand a, Operand b) {
  if (b.isImmediate() && b.value >= 2) {
    const Operand quotient = divideByConstant(e, a, b.value);
    return {quotient, e.integer(kSub, a, e.integer(kMul, quotient, b))};
  }
  Operand quotient = imm(0);
  Operand remainder = imm(0);
  for (int bit = 31; bit >= 0; --bit) {
    const Operand next_bit = e.integer(kAnd, e.integer(kShiftRight, a, imm(bit)), imm(1));
    remainder = e.integer(kOr, e.integer(kShiftLeft, remainder, imm(1)), next_bit);
    const Operand fits = e.apply(Kind::kVector, kGe, Format::kU32, remainder, b);
    remainder = e.select(fits, e.integer(kSub, remainder, b), remainder);
    quotient =
        e.integer(kOr, e.integer(kShiftLeft, quotient, imm(1)), e.select(fits, imm(1), imm(0)));
  }
  return {quotient, remainder};
}

}  // namespace

Operand magnitudeOf(Emitter& e, Operand x) { return e.integer(kAnd, x, imm(~isa::kSignBit)); }
Operand signOf(Emitter& e, Operand x) { return e.integer(kAnd, x, imm(isa::kSignBit)); }

Operand reciprocal(Emitter& e, Operand x) {
  const Operand estimate = e.real(kReciprocal, x);
  if (!e.chip().vpu.refines_estimates) return estimate;
  const Operand error = e.real(kSub, kOne, e.real(kMul, x, estimate));
  const Operand value =
      unlessWeird(e, x, estimate, e.real(kAdd, estimate, e.real(kMul, estimate, error)));
  // 1 / 2^126 is the smallest normal number, which an estimate just below it would flush.
  const Operand at_edge = e.real(kEq, magnitudeOf(e, x), immFloat(0x1p126F));
  return e.select(at_edge, e.integer(kOr, signOf(e, x), immFloat(0x1p-126F)), value);
}

Operand rsqrt(Emitter& e, Operand x) {
  const Operand estimate = e.real(kRsqrt, x);
  if (!e.chip().vpu.refines_estimates) return estimate;
  return unlessWeird(e, x, estimate, refineRsqrt(e, x, estimate));
}

Operand sqrt(Emitter& e, Operand x) {
  const Operand root = e.real(kMul, refineRsqrt(e, x, e.real(kRsqrt, x)), x);
  return e.select(e.real(kEq, x, imm(0)), signOf(e, x),
                  e.select(e.real(kEq, x, kInfinity), x, root));
}

Operand exp(Emitter& e, Operand x) {
  return e.real(kPow2, e.real(kMul, x, immFloat(std::numbers::log2e_v<float>)));
}

Operand log(Emitter& e, Operand x) {
  return e.real(kMul, e.real(kLog2, x), immFloat(std::numbers::ln2_v<float>));
}

/// Near zero, 1 + x loses most of x. The ratio of x to what was kept restores it.
Operand log1p(Emitter& e, Operand x) {
  const Operand sum = e.real(kAdd, x, kOne);
  const Operand plain = log(e, sum);
  const Operand corrected =
      e.real(kMul, plain, e.real(kMul, x, reciprocal(e, e.real(kSub, sum, kOne))));
  return e.select(e.real(kEq, sum, kOne), x,
                  e.select(e.real(kLt, magnitudeOf(e, x), kHalf), corrected, plain));
}

Operand pow(Emitter& e, Operand x, Operand y) {
  const Operand base = magnitudeOf(e, x);
  const Operand size = e.real(kPow2, e.real(kMul, y, e.real(kLog2, base)));
  const Operand is_trivial = e.mask(kOr, e.real(kEq, y, imm(0)), e.real(kEq, base, kOne));
  const Operand positive = e.select(is_trivial, kOne, size);

  const auto hasFraction = [&](Operand value) { return e.real(kNe, e.real(kFloor, value), value); };
  const Operand is_fractional = hasFraction(y);
  const Operand is_odd =
      e.mask(kAnd, e.mask(kXor, is_fractional, isa::kAllOnes), hasFraction(e.real(kMul, y, kHalf)));
  const Operand value = e.select(is_odd, e.integer(kOr, positive, signOf(e, x)), positive);
  const Operand is_negative = e.mask(kAnd, e.real(kLt, x, imm(0)), e.real(kNe, base, kInfinity));
  return e.select(e.mask(kAnd, is_negative, is_fractional), imm(isa::kQuietNan), value);
}

Operand roundHalfAway(Emitter& e, Operand x) {
  const Operand size = magnitudeOf(e, x);
  const Operand down = e.real(kFloor, size);
  const Operand rounded =
      e.select(e.real(kGe, e.real(kSub, size, down), kHalf), e.real(kAdd, down, kOne), down);
  return e.integer(kOr, rounded, signOf(e, x));
}

Operand divideIntegers(Emitter& e, Kind file, Alu alu, Format format, Operand a, Operand b) {
  const auto op = [&](Alu step, Operand x, Operand y) {
    return e.apply(file, step, Format::kS32, x, y);
  };
  const bool is_signed = format == Format::kS32;
  if (b.isImmediate() && b.asSigned() > 0 && std::has_single_bit(b.value)) {
    const Operand shift = imm(std::countr_zero(b.value));
    if (!is_signed) return alu == kDiv ? op(kShiftRight, a, shift) : op(kAnd, a, imm(b.value - 1));
    // A shift rounds down and division rounds towards zero, so a negative dividend is first
    // increased by the divisor minus one.
    const Operand raised =
        op(kAdd, a, op(kAnd, op(kShiftRightSigned, a, imm(31)), imm(b.value - 1)));
    return alu == kDiv ? op(kShiftRightSigned, raised, shift)
                       : op(kSub, a, op(kAnd, raised, imm(-b.asSigned())));
  }
  if (file == Kind::kScalar) return e.apply(file, alu, format, a, b);

  const auto signMask = [&](Operand x) {
    return is_signed ? op(kShiftRightSigned, x, imm(31)) : imm(0);
  };
  const auto negatedBy = [&](Operand x, Operand sign) { return op(kSub, op(kXor, x, sign), sign); };
  const auto [quotient, remainder] =
      divideUnsigned(e, negatedBy(a, signMask(a)), negatedBy(b, signMask(b)));
  if (alu == kRem) return negatedBy(remainder, signMask(a));
  return e.select(op(kEq, b, imm(0)), isa::kAllOnes,
                  negatedBy(quotient, op(kXor, signMask(a), signMask(b))));
}

}  // namespace tpusim::compiler::recipes
