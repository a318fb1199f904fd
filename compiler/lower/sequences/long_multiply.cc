#include "compiler/lower/sequences/long_multiply.h"

#include <algorithm>
#include <vector>

namespace tpusim::compiler {
namespace {

using enum isa::Alu;
using Digits = std::vector<Operand>;

constexpr int kDigitBits = 12;

/// Bits `[first, first + count)` of a number that is given in pieces of `width` bits.
Operand bitsOf(Emitter& e, std::span<const Operand> pieces, int width, int first, int count) {
  Operand bits = imm(0);
  int end = first;
  for (size_t i = first / width; i < pieces.size() && end < first + count; ++i) {
    const int shift = static_cast<int>(i) * width - first;
    bits =
        e.integer(kOr, bits,
                  e.integer(shift < 0 ? kShiftRight : kShiftLeft, pieces[i], imm(std::abs(shift))));
    end = first + shift + width;
  }
  return end > first + count && count < 32 ? e.integer(kAnd, bits, imm(isa::lowBits(count))) : bits;
}

/// The digits of a number as f32, the least significant first.
Digits digitsOf(Emitter& e, std::span<const Operand> words, int width = 32) {
  Digits digits;
  for (int first = 0; first < width * std::ssize(words); first += kDigitBits) {
    digits.push_back(e.compute(Opcode::kVCvt, {bitsOf(e, words, width, first, kDigitBits)},
                               Format::kS32, Format::kF32));
  }
  return digits;
}

/// The lowest `count` columns of a long multiplication, as integers, before any carry.
Digits columnsOf(Emitter& e, const Digits& a, const Digits& b, size_t count) {
  Digits columns(count, imm(0));
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size() && i + j < count; ++j) {
      if (a[i] == imm(0) || b[j] == imm(0)) continue;
      const Operand product =
          e.compute(Opcode::kVCvt, {e.real(kMul, a[i], b[j])}, Format::kF32, Format::kS32);
      columns[i + j] = e.integer(kAdd, columns[i + j], product);
    }
  }
  return columns;
}

/// Propagates the carries, so that each column holds one digit.
Digits carried(Emitter& e, Digits columns) {
  Operand carry = imm(0);
  for (Operand& column : columns) {
    const Operand sum = e.integer(kAdd, column, carry);
    carry = e.integer(kShiftRight, sum, imm(kDigitBits));
    column = e.integer(kAnd, sum, imm(isa::lowBits(kDigitBits)));
  }
  return columns;
}

Operand wordOf(Emitter& e, const Digits& digits, int word) {
  return bitsOf(e, digits, kDigitBits, 32 * word, 32);
}

}  // namespace

Operand multiplyByDigits(Emitter& e, Operand a, Operand b) {
  Operand sum = imm(0);
  for (int shift = 0;
       const Operand column : columnsOf(e, digitsOf(e, {&a, 1}), digitsOf(e, {&b, 1}), 3)) {
    sum = e.integer(kAdd, sum, e.integer(kShiftLeft, column, imm(shift)));
    shift += kDigitBits;
  }
  return sum;
}

Operand multiplyHigh(Emitter& e, Operand a, Operand b) {
  if (!e.chip().vpu.integer_multiply)
    return wordOf(e, carried(e, columnsOf(e, digitsOf(e, {&a, 1}), digitsOf(e, {&b, 1}), 6)), 1);
  const auto low = [&](Operand x) { return e.integer(kAnd, x, imm(0xffff)); };
  const auto high = [&](Operand x) { return e.integer(kShiftRight, x, imm(16)); };
  const auto plusProduct = [&](Operand sum, Operand x, Operand y) {
    return e.integer(kAdd, sum, e.integer(kMul, x, y));
  };
  const Operand first = plusProduct(high(e.integer(kMul, low(a), low(b))), high(a), low(b));
  const Operand second = plusProduct(low(first), low(a), high(b));
  return plusProduct(e.integer(kAdd, high(first), high(second)), high(a), high(b));
}

std::array<Operand, 2> multiplyMantissa(Emitter& e, Operand mantissa,
                                        const std::array<Operand, 3>& words) {
  if (!e.chip().vpu.integer_multiply) {
    const Digits digits =
        carried(e, columnsOf(e, digitsOf(e, {&mantissa, 1}, 24), digitsOf(e, words), 8));
    return {wordOf(e, digits, 1), wordOf(e, digits, 2)};
  }
  const Operand carry = multiplyHigh(e, mantissa, words[0]);
  const Operand low = e.integer(kAdd, e.integer(kMul, mantissa, words[1]), carry);
  const Operand high =
      e.integer(kAdd, e.integer(kMul, mantissa, words[2]), multiplyHigh(e, mantissa, words[1]));
  return {low, e.select(e.apply(Kind::kVector, kLt, Format::kU32, low, carry),
                        e.integer(kAdd, high, imm(1)), high)};
}

}  // namespace tpusim::compiler
