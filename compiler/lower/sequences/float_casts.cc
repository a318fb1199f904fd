#include "compiler/lower/sequences/float_casts.h"

#include <cmath>

#include "compiler/lower/sequences/packing.h"

namespace tpusim::compiler {
namespace {

using enum isa::Alu;
using Format::kE2m1, Format::kE4m3b11fnuz, Format::kE4m3fn, Format::kE5m2, Format::kE8m0;
using Format::kF32, Format::kS32, Format::kS4, Format::kS8, Format::kU32;

constexpr int kF32Mantissa = 23;
constexpr int kF32Bias = 127;

struct Recipe {
  bool (*fits)(const isa::Generation& chip, Format format);
  /// Emits the recipe. `part` matters only when widening.
  Operand (*emit)(Emitter& e, Operand vreg, int part, Format format);
};

bool always(const isa::Generation& /*chip*/, Format /*format*/) { return true; }

Operand inEachByte(uint32_t pattern) { return imm(0x01010101U * pattern); }

/// The value of a code in `format`, divided by the value of the same code in `sibling`. It is 2 to
/// the difference of their biases.
float ratioOf(Format format, Format sibling) {
  return std::ldexp(1.0F, isa::fieldsOf(sibling).bias - isa::fieldsOf(format).bias);
}

Operand unpackNatively(Emitter& e, Operand vreg, int part, Format format) {
  return e.compute(Opcode::kVUnpack, {vreg, imm(part)}, format, kF32);
}

Operand unpackWordByWord(Emitter& e, Operand vreg, int part, Format format) {
  const Format codes = isa::integerFormat(isa::bitsOf(format), true);
  return decodeFloats(e, unpack(e, vreg, part, codes, kS32), format);
}

/// e4m3b11fnuz has the fields of e4m3fn, but another bias and another NaN. So the magnitudes are
/// read as that format, four to a word, and multiplied by a factor that carries the sign.
Operand unpackE4m3fnAsB11(Emitter& e, Operand vreg, int part, Format format) {
  const Operand sizes = e.integer(kAnd, vreg, inEachByte(0x7f));
  // Only NaN, 0x7f, carries into the top bit. Adding that carry makes it 0x80, the other's NaN.
  const Operand carries = e.integer(kShiftRight, e.integer(kAdd, sizes, inEachByte(1)), imm(7));
  const Operand codes = e.integer(kAdd, sizes, e.integer(kAnd, carries, inEachByte(1)));
  const uint32_t ratio = isa::encode(kE5m2, ratioOf(format, kE4m3b11fnuz));
  const Operand factors =
      e.integer(kOr, e.integer(kAnd, vreg, inEachByte(0x80)), inEachByte(ratio));
  return e.real(kMul, unpackNatively(e, codes, part, kE4m3b11fnuz),
                unpackNatively(e, factors, part, kE5m2));
}

/// With its sign at the top of a byte and its other bits one place up, a code of e2m1 is the same
/// number in e5m2 but for the bias, subnormals included.
Operand unpackE2m1AsE5m2(Emitter& e, Operand vreg, int part, Format format) {
  const int parts = isa::packingOf(kE5m2);
  const Operand bytes = unpack(e, vreg, part / parts, kS4, kS8);
  const Operand codes = e.integer(kAnd, e.integer(kShiftLeft, bytes, imm(1)), inEachByte(0x8e));
  return e.real(kMul, unpackNatively(e, codes, part % parts, kE5m2),
                immFloat(ratioOf(format, kE5m2)));
}

constexpr Recipe kWidenings[] = {
    {[](const isa::Generation& chip, Format format) { return chip.converts(format, kF32); },
     unpackNatively},
    {[](const isa::Generation& chip, Format format) {
       return format == kE4m3fn && chip.converts(kE4m3b11fnuz, kF32) && chip.converts(kE5m2, kF32);
     },
     unpackE4m3fnAsB11},
    {[](const isa::Generation& chip, Format format) {
       return format == kE2m1 && chip.converts(kS4, kS8) && chip.converts(kE5m2, kF32);
     },
     unpackE2m1AsE5m2},
    {always, unpackWordByWord},
};

Operand encodeNatively(Emitter& e, Operand x, int /*part*/, Format format) {
  return e.compute(Opcode::kVCvt, {x}, kF32, format);
}

Operand encodeByIntegers(Emitter& e, Operand x, int /*part*/, Format format) {
  if (format == kE8m0) {
    const Operand rounded =
        e.integer(kShiftRight, e.integer(kAdd, x, imm(1 << (kF32Mantissa - 1))), imm(kF32Mantissa));
    return e.select(e.real(kGt, x, imm(0)), rounded, imm(isa::lowBits(8)));
  }
  const isa::FloatFields fields = isa::fieldsOf(format);
  const int dropped = kF32Mantissa - fields.mantissa;
  const float smallest_normal = std::ldexp(1.0F, 1 - fields.bias);
  const Operand size = e.integer(kAnd, x, imm(~isa::kSignBit));
  // Adding just under half a step, and the lowest bit that stays, rounds to even.
  const Operand odd = e.integer(kAnd, e.integer(kShiftRight, size, imm(dropped)), imm(1));
  const Operand raised = e.integer(
      kAdd, size, imm((1 << (dropped - 1)) - 1 - ((kF32Bias - fields.bias) << kF32Mantissa)));
  const Operand normal = e.apply(Kind::kVector, kMin, kU32,
                                 e.integer(kShiftRight, e.integer(kAdd, raised, odd), imm(dropped)),
                                 imm(fields.on_overflow));
  // Adding this number makes one unit in the last place of the f32 equal to one step of the narrow
  // format's subnormals, so the adder does the rounding.
  const Operand anchor = immFloat(std::ldexp(smallest_normal, dropped));
  const Operand small = e.integer(kSub, e.real(kAdd, size, anchor), anchor);
  const Operand code = e.select(e.real(kLt, size, immFloat(smallest_normal)), small, normal);

  const Operand sign =
      e.integer(kShiftRight, e.integer(kXor, x, size), imm(32 - isa::bitsOf(format)));
  const Operand with_sign = e.integer(kOr, code, sign);
  if (fields.lacks_minus_zero) return e.select(e.integer(kEq, code, imm(0)), code, with_sign);
  return fields.on_nan == fields.on_overflow
             ? with_sign
             : e.select(e.real(kNe, x, x), imm(fields.on_nan), with_sign);
}

/// The largest e4m3b11fnuz has the code of e4m3fn's NaN, which is also what an overflow gives. As
/// integers, infinity and NaN lie above every number, so one minimum covers all three.
Operand encodeE4m3fnAsB11(Emitter& e, Operand x, int /*part*/, Format format) {
  const float ratio = ratioOf(format, kE4m3b11fnuz);
  const auto largest = static_cast<float>(isa::decode(kE4m3b11fnuz, 0x7f));
  const Operand size =
      e.integer(kMin, e.integer(kAnd, x, imm(~isa::kSignBit)), immFloat(largest * ratio));
  const Operand code = encodeNatively(e, e.real(kMul, size, immFloat(1 / ratio)), 0, kE4m3b11fnuz);
  return e.integer(kOr, code, e.integer(kAnd, e.integer(kShiftRight, x, imm(24)), imm(0x80)));
}

constexpr Recipe kNarrowings[] = {
    {[](const isa::Generation& chip, Format format) { return chip.converts(kF32, format); },
     encodeNatively},
    {[](const isa::Generation& chip, Format format) {
       return format == kE4m3fn && chip.converts(kF32, kE4m3b11fnuz);
     },
     encodeE4m3fnAsB11},
    {always, encodeByIntegers},
};

/// The cost of the instructions that a recipe emits for all the parts of one vreg.
double costOf(const Recipe& recipe, const isa::Generation& chip, Format format, int parts) {
  isa::Program program;
  Emitter trial(program, chip);
  // The first vreg also pays for the constants that a block makes once.
  size_t start = 0;
  for (int round = 0; round < 2; ++round) {
    start = trial.mark();
    const Operand vreg = trial.newRegister(Kind::kVector);
    for (int part = 0; part < parts; ++part) recipe.emit(trial, vreg, part, format);
  }
  return trial.costSince(start);
}

const Recipe& cheapest(Emitter& e, std::span<const Recipe> recipes, Format from, Format to) {
  const auto [chosen, is_new] = e.cast_recipes.try_emplace({from, to});
  const Format format = from == kF32 ? to : from;
  double least = HUGE_VAL;
  for (size_t i = 0; is_new && i < recipes.size(); ++i) {
    if (!recipes[i].fits(e.chip(), format)) continue;
    const double cost = costOf(recipes[i], e.chip(), format, isa::packingOf(from));
    if (cost < least) std::tie(least, chosen->second) = std::pair(cost, i);
  }
  return recipes[chosen->second];
}

}  // namespace

Operand decodeFloats(Emitter& e, Operand code, Format format) {
  if (format == kE8m0) {
    const Operand power =
        e.integer(kAnd, e.integer(kShiftLeft, code, imm(kF32Mantissa)), imm(isa::kInfinity));
    // The lowest code is the subnormal 2^-127.
    return e.select(e.integer(kEq, code, imm(-1)), imm(isa::kQuietNan),
                    e.integer(kMax, power, imm(1 << (kF32Mantissa - 1))));
  }
  const isa::FloatFields fields = isa::fieldsOf(format);
  const int shift = kF32Mantissa - fields.mantissa;
  const uint32_t magnitudes = isa::lowBits(isa::bitsOf(format) - 1);
  const Operand size =
      e.integer(kAnd, e.integer(kShiftLeft, code, imm(shift)), imm(magnitudes << shift));
  const auto rebiased = [&](int extra) {
    return e.integer(kAdd, size, imm((kF32Bias - fields.bias + extra) << kF32Mantissa));
  };
  // The VPU flushes subnormals, so every code is first read as a normal number x. A subnormal
  // code's true value is 2x minus the smallest normal number. That is less than x for exactly the
  // subnormal codes, so a minimum picks the right one.
  Operand value = e.real(kMin, rebiased(0),
                         e.real(kSub, rebiased(1), immFloat(std::ldexp(1.0F, 1 - fields.bias))));
  if (fields.largest_finite < magnitudes) {
    const Operand beyond = fields.on_overflow == fields.on_nan
                               ? imm(isa::kQuietNan)
                               : e.integer(kOr, size, imm(isa::kInfinity));
    value = e.select(e.integer(kGt, size, imm(fields.largest_finite << shift)), beyond, value);
  }
  value = e.integer(kOr, value, e.integer(kAnd, code, imm(isa::kSignBit)));
  return fields.lacks_minus_zero
             ? e.select(e.integer(kEq, code, imm(~magnitudes)), imm(isa::kQuietNan), value)
             : value;
}

Operand unpackFloats(Emitter& e, Operand vreg, int part, Format from) {
  return cheapest(e, kWidenings, from, kF32).emit(e, vreg, part, from);
}

Operand encodeFloats(Emitter& e, Operand x, Format format) {
  return cheapest(e, kNarrowings, kF32, format).emit(e, x, 0, format);
}

}  // namespace tpusim::compiler
