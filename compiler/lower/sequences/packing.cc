#include "compiler/lower/sequences/packing.h"

#include <cmath>
#include <ranges>
#include <vector>

namespace tpusim::compiler {
namespace {

using enum isa::Alu;

constexpr int kF32Mantissa = 23;
constexpr int kF32Bias = 127;

Operand asUnsigned(Emitter& e, Alu alu, Operand a, Operand b) {
  return e.apply(Kind::kVector, alu, Format::kU32, a, b);
}

/// In sublane s, the first bit of the slot that strip `first_strip + s` has.
Operand slotShifts(Emitter& e, int first_strip, int bits) {
  const Operand sublane = e.integer(kShiftRight, e.compute(Opcode::kVLaneSeq, {}),
                                    imm(std::countr_zero(unsigned{isa::kLanes})));
  const Operand strip = e.integer(kAdd, sublane, imm(first_strip % (32 / bits)));
  return e.integer(kMul, e.integer(kAnd, strip, imm(32 / bits - 1)), imm(bits));
}

/// Copies each word to the sublanes of its elements, raises each element to the top, and lowers it.
Operand unpackIntegers(Emitter& e, Operand vreg, int part, Format from) {
  const Format to = isa::wideFormat(from);
  if (e.chip().converts(from, to)) return e.compute(Opcode::kVUnpack, {vreg, imm(part)}, from, to);
  const int sublanes = e.chip().sublanes;
  const int bits = isa::bitsOf(from);
  std::vector<int> sources(sublanes);
  for (int s = 0; s < sublanes; ++s) sources[s] = (part * sublanes + s) / isa::packingOf(from);
  const Operand up = e.integer(kSub, imm(32 - bits), slotShifts(e, part * sublanes, bits));
  const Operand raised = e.integer(kShiftLeft, permuteSublanes(e, vreg, sources), up);
  return e.integer(isa::isSigned(from) ? kShiftRightSigned : kShiftRight, raised, imm(32 - bits));
}

/// `code` is sign-extended.
Operand decodeFloats(Emitter& e, Operand code, Format format) {
  if (format == Format::kE8m0) {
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
  // The VPU flushes subnormals, so every code is read as a normal number x. A subnormal one is
  // worth 2x less the smallest normal, and that is the lower of the two for those codes alone.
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

Operand encodeFloats(Emitter& e, Operand x, Format format) {
  if (e.chip().converts(Format::kF32, format))
    return e.compute(Opcode::kVCvt, {x}, Format::kF32, format);
  if (format == Format::kE8m0) {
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
  const Operand normal =
      asUnsigned(e, kMin, e.integer(kShiftRight, e.integer(kAdd, raised, odd), imm(dropped)),
                 imm(fields.on_overflow));
  // Beside this anchor, one step of f32 is one step of the subnormals, so the adder does the
  // rounding.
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

Operand packByHalves(Emitter& e, Opcode opcode, std::span<const Operand> parts) {
  if (parts.size() == 1) return parts[0];
  const int half = static_cast<int>(parts.size()) / 2;
  const Operand low = packByHalves(e, opcode, parts.first(half));
  const Operand high = packByHalves(e, opcode, parts.last(half));
  if (low == imm(0) && high == imm(0)) return low;
  return e.compute(opcode, {low, high}, isa::integerFormat(32 / half, false),
                   isa::integerFormat(16 / half, false));
}

/// Shifts each element to its slot, joins the sublanes of a word, and moves that word to its place.
Operand packByShifts(Emitter& e, std::span<const Operand> parts) {
  const int sublanes = e.chip().sublanes;
  const int packing = static_cast<int>(parts.size());
  const int bits = 32 / packing;
  const int joined = std::min(packing, sublanes);
  Operand packed = imm(0);
  for (int part = 0; part < packing; ++part) {
    if (parts[part] == imm(0)) continue;
    Operand words = e.integer(kShiftLeft, e.integer(kAnd, parts[part], imm(isa::lowBits(bits))),
                              slotShifts(e, part * sublanes, bits));
    for (int step = 1; step < joined; step *= 2)
      words = e.integer(kOr, words, e.compute(Opcode::kVRotSublane, {words, imm(sublanes - step)}));
    const int first = part * sublanes / packing;
    const Rectangle place{first, first + sublanes / joined, 0, isa::kLanes};
    std::vector<int> sources(sublanes);
    for (int s = first; s < place.end_strip; ++s) sources[s] = (s - first) * joined;
    words = permuteSublanes(e, words, sources);
    const Operand mask = e.maskOf(32, {&place, 1});
    packed = packing <= sublanes ? e.select(mask, words, packed)
                                 : e.integer(kOr, packed, e.select(mask, words, imm(0)));
  }
  return packed;
}

/// `pattern` in each element of `bits`.
Operand inEach(int bits, uint32_t pattern) { return imm(~0U / isa::lowBits(bits) * pattern); }

}  // namespace

Operand packFields(Emitter& e, std::span<const Operand> sources, Format from, Format to) {
  const int width = isa::bitsOf(to);
  Operand packed = imm(0);
  for (int shift = 0; const Operand source : sources) {
    const Operand code = isa::isFloat(from) ? encodeFloats(e, source, to) : source;
    const bool is_clean = isa::isFloat(from) && e.chip().converts(from, to);
    const Operand field =
        is_clean ? code : e.integer(kAnd, code, inEach(isa::bitsOf(from), isa::lowBits(width)));
    packed = e.integer(kOr, packed, e.integer(kShiftLeft, field, imm(shift)));
    shift += width;
  }
  return packed;
}

Operand unpackField(Emitter& e, Operand vreg, int index, Format from, int bits) {
  const int width = isa::bitsOf(from);
  if (bits == 32) {
    const Operand raised = e.integer(kShiftLeft, vreg, imm(32 - (index + 1) * width));
    if (from == Format::kBf16)
      return index == 0 ? raised : e.integer(kAnd, raised, imm(~isa::lowBits(16)));
    const Operand code =
        e.integer(isa::isFloat(from) || isa::isSigned(from) ? kShiftRightSigned : kShiftRight,
                  raised, imm(32 - width));
    return isa::isFloat(from) ? decodeFloats(e, code, from) : code;
  }
  const Operand field = e.integer(kAnd, e.integer(kShiftRight, vreg, imm(int64_t{index} * width)),
                                  inEach(bits, isa::lowBits(width)));
  if (!isa::isSigned(from)) return field;
  // No shift stops at the end of an element, so the sign is copied upwards in steps that double.
  Operand signs = e.integer(kAnd, field, inEach(bits, 1U << (width - 1)));
  for (int copies = 1, wanted = bits - width + 1; copies < wanted; copies *= 2)
    signs =
        e.integer(kOr, signs, e.integer(kShiftLeft, signs, imm(std::min(copies, wanted - copies))));
  return e.integer(kOr, field, signs);
}

Operand permuteSublanes(Emitter& e, Operand vreg, std::span<const int> sources) {
  uint64_t digits = 0;
  for (const int sublane : std::views::reverse(sources)) digits = digits << 4 | sublane;
  return e.compute(Opcode::kVPermSublane, {vreg, imm(static_cast<uint32_t>(digits)),
                                           imm(static_cast<uint32_t>(digits >> 32))});
}

Operand unpack(Emitter& e, Operand vreg, int part, Format from, Format to) {
  if (e.chip().converts(from, to)) return e.compute(Opcode::kVUnpack, {vreg, imm(part)}, from, to);
  if (!isa::isFloat(from)) return unpackIntegers(e, vreg, part, from);
  return decodeFloats(e, unpackIntegers(e, vreg, part, isa::integerFormat(isa::bitsOf(from), true)),
                      from);
}

Operand pack(Emitter& e, std::span<const Operand> parts, Format from, Format to) {
  if (isa::isFloat(from) && parts.size() == 2 && e.chip().converts(from, to))
    return e.compute(Opcode::kVPack, {parts[0], parts[1]}, from, to);
  // Floats are rounded in place, because rounding by halves would round twice.
  std::vector<Operand> codes(parts.begin(), parts.end());
  for (Operand& part : codes) {
    if (isa::isFloat(from)) part = encodeFloats(e, part, to);
  }
  for (int bits = isa::bitsOf(to); bits < 32; bits *= 2) {
    if (!e.chip().vpu.packed_integers.contains(bits)) return packByShifts(e, codes);
  }
  return packByHalves(e, Opcode::kVPack, codes);
}

Operand packMasks(Emitter& e, std::span<const Operand> parts) {
  return packByHalves(e, Opcode::kMPack, parts);
}

}  // namespace tpusim::compiler
