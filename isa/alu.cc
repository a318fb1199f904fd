#include "isa/alu.h"

#include <algorithm>
#include <cmath>

#include "isa/shape.h"

namespace tpusim::isa {
namespace {

uint32_t finish(float value) { return std::isnan(value) ? kQuietNan : flushed(wordOf(value)); }
uint32_t finish(double value) { return finish(static_cast<float>(value)); }

template <typename T>
bool compare(Alu alu, T a, T b) {
  switch (alu) {
    case Alu::kEq: return a == b;
    case Alu::kNe: return a != b;
    case Alu::kLt: return a < b;
    case Alu::kLe: return a <= b;
    case Alu::kGt: return a > b;
    default: return a >= b;
  }
}

uint32_t evaluateFloat(Alu alu, uint32_t a_word, uint32_t b_word) {
  const float a = floatOf(flushed(a_word));
  const float b = floatOf(flushed(b_word));
  switch (alu) {
    case Alu::kAdd: return finish(a + b);
    case Alu::kSub: return finish(a - b);
    case Alu::kMul: return finish(a * b);
    case Alu::kMin:
    case Alu::kMax: {
      if (std::isnan(a) || std::isnan(b)) return kQuietNan;
      const bool a_is_lower = a == b ? std::signbit(a) : a < b;
      return wordOf(a_is_lower == (alu == Alu::kMin) ? a : b);
    }
    case Alu::kWeird: return !std::isfinite(a);
    case Alu::kFloor: return finish(std::floor(a));
    case Alu::kCeil: return finish(std::ceil(a));
    case Alu::kRound: return finish(std::nearbyint(a));
    case Alu::kPow2: return finish(std::exp2(double{a}));
    case Alu::kLog2: return finish(std::log2(double{a}));
    case Alu::kReciprocal: return finish(1 / a);
    case Alu::kRsqrt: return finish(1 / std::sqrt(a));
    case Alu::kTanh: return finish(std::tanh(double{a}));
    default: return compare(alu, a, b);
  }
}

/// `a` and `b` are the operands' true values, so nothing here overflows.
uint32_t evaluateInteger(Alu alu, int64_t a, int64_t b) {
  switch (alu) {
    case Alu::kAdd: return a + b;
    case Alu::kSub: return a - b;
    case Alu::kMul: return static_cast<uint32_t>(a) * static_cast<uint32_t>(b);
    case Alu::kDiv: return b == 0 ? -1 : a / b;
    case Alu::kRem: return b == 0 ? a : a % b;
    case Alu::kMin: return std::min(a, b);
    case Alu::kMax: return std::max(a, b);
    default: return compare(alu, a, b);
  }
}

}  // namespace

uint32_t evaluate(Alu alu, Format format, uint32_t a, uint32_t b) {
  switch (alu) {
    case Alu::kMove: return a;
    case Alu::kAnd: return a & b;
    case Alu::kOr: return a | b;
    case Alu::kXor: return a ^ b;
    case Alu::kShiftLeft: return b < 32 ? a << b : 0;
    case Alu::kShiftRight: return b < 32 ? a >> b : 0;
    case Alu::kShiftRightSigned: return static_cast<int32_t>(a) >> std::min(b, 31U);
    case Alu::kLeadingZeros: return std::countl_zero(a);
    case Alu::kPopCount: return std::popcount(a);
    default: break;
  }
  switch (format) {
    case Format::kF32: return evaluateFloat(alu, a, b);
    case Format::kBf16: {
      const auto half = [&](int shift) {
        const uint32_t wide = evaluateFloat(alu, a >> shift << 16, b >> shift << 16);
        return (isComparison(alu) ? wide * lowBits(16) : narrow(Format::kBf16, wide)) << shift;
      };
      return half(0) | half(16);
    }
    case Format::kU32: return evaluateInteger(alu, a, b);
    default: return evaluateInteger(alu, static_cast<int32_t>(a), static_cast<int32_t>(b));
  }
}

uint32_t convert(Format from, Format to, uint32_t word) {
  if (isFloat(from) == isFloat(to)) return narrow(to, word);
  const double value = decode(from, word);
  if (isFloat(to)) return narrow(to, wordOf(static_cast<float>(value)));
  return encode(to, std::isnan(value) ? HUGE_VAL : value);
}

}  // namespace tpusim::isa
