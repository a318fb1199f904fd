#include "compiler/lower/sequences/packing.h"

#include <optional>
#include <ranges>
#include <vector>

#include "compiler/lower/sequences/float_casts.h"

namespace tpusim::compiler {
namespace {

using enum isa::Alu;

/// In sublane s, the first bit of the slot that strip `first_strip + s` has.
Operand slotShifts(Emitter& e, int first_strip, int bits) {
  const Operand sublane = e.integer(kShiftRight, e.compute(Opcode::kVLaneSeq, {}),
                                    imm(std::countr_zero(unsigned{isa::TensorCore::kLanes})));
  const Operand strip = e.integer(kAdd, sublane, imm(first_strip % (32 / bits)));
  return e.integer(kMul, e.integer(kAnd, strip, imm(32 / bits - 1)), imm(bits));
}

/// v4 has no instruction to unpack bytes. The real compiler stores the vreg to scratch for each
/// part, and shuffles it with the load. In the measured time, each part waits for the previous one
/// to come back.
Operand throughScratch(Emitter& e, Operand vreg) {
  const int sublanes = e.chip().sublanes;
  const Operand buffer = e.ownBuffer({.name = "casts",
                                      .type = {Format::kU32, {sublanes, isa::TensorCore::kLanes}},
                                      .tiling = {2, sublanes}});
  isa::Operands operands{buffer, imm(0), imm(0), imm(1), imm(isa::lowBits(sublanes)), vreg};
  e.emit(Opcode::kVStore, operands);
  operands.pop_back();
  return e.emit(Opcode::kVLoad, operands);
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
  const Operand words = bits == 8 ? throughScratch(e, vreg) : vreg;
  const Operand raised = e.integer(kShiftLeft, permuteSublanes(e, words, sources), up);
  return e.integer(isa::isSigned(from) ? kShiftRightSigned : kShiftRight, raised, imm(32 - bits));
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
    const Rectangle place{first, first + sublanes / joined, 0, isa::TensorCore::kLanes};
    std::vector<int> sources(sublanes);
    for (int s = first; s < place.end_strip; ++s) sources[s] = (s - first) * joined;
    words = permuteSublanes(e, words, sources);
    const Operand mask = e.maskOf(32, {&place, 1});
    packed = packing <= sublanes ? e.select(mask, words, packed)
                                 : e.integer(kOr, packed, e.select(mask, words, imm(0)));
  }
  return packed;
}

/// The vreg of bf16 whose halves widen to `low` and `high`, if both hold bf16 values.
std::optional<Operand> beforeWidening(Emitter& e, Operand low, Operand high) {
  const auto isExact = [&](Operand wide) {
    return wide.isImmediate() ? (wide.value & isa::lowBits(16)) == 0
                              : bf16HalfIn(e, wide).has_value();
  };
  if (!isExact(low) || !isExact(high)) return std::nullopt;
  if (low.isImmediate() && high.isImmediate()) return imm(low.value >> 16 | high.value);
  const std::optional<Half> first = bf16HalfIn(e, low);
  const std::optional<Half> second = bf16HalfIn(e, high);
  if (first && second && first->vreg == second->vreg && first->part == 0 && second->part == 1)
    return first->vreg;
  return e.compute(Opcode::kVPack, {low, high}, Format::kF32, Format::kBf16);
}

/// Masks have 32-bit elements, so bf16 is widened to be compared. Where the two masks are then
/// packed again, one comparison of the packed vregs gives the same, and the rest is dead code.
std::optional<Operand> comparedAsBf16(Emitter& e, Operand low, Operand high, int depth = 0) {
  constexpr int kDeepestLogic = 3;
  if (low.isImmediate() && low == high) return low;
  const std::optional<isa::Instruction> first = e.writerOf(low);
  const std::optional<isa::Instruction> second = e.writerOf(high);
  if (!first || !second || first->opcode != second->opcode) return std::nullopt;
  const Alu alu = first->info().alu;
  const bool is_logic = (alu == kAnd || alu == kOr || alu == kXor) && depth < kDeepestLogic;
  if (!is_logic && (first->info().formats != isa::Formats::kArithmetic || !isa::isComparison(alu)))
    return std::nullopt;
  isa::Operands packed;
  for (size_t i = 0; i < first->operands.size(); ++i) {
    const Operand a = first->operands[i];
    const Operand b = second->operands[i];
    const auto operand = is_logic ? comparedAsBf16(e, a, b, depth + 1) : beforeWidening(e, a, b);
    if (!operand) return std::nullopt;
    packed.push_back(*operand);
  }
  if (is_logic) return e.compute(first->opcode, packed);
  if (first->format != Format::kF32 || second->format != Format::kF32) return std::nullopt;
  return e.compute(first->opcode, packed, Format::kBf16);
}

/// A word that repeats `pattern` in each element of `bits`.
Operand inEach(int bits, uint32_t pattern) { return imm(~0U / isa::lowBits(bits) * pattern); }

}  // namespace

Operand packFields(Emitter& e, std::span<const Operand> sources, Format from, Format to) {
  const int width = isa::bitsOf(to);
  Operand packed = imm(0);
  for (int shift = 0; const Operand source : sources) {
    const Operand field =
        isa::isFloat(from)
            ? encodeFloats(e, source, to)
            : e.integer(kAnd, source, inEach(isa::bitsOf(from), isa::lowBits(width)));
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
  return isa::isFloat(from) ? unpackFloats(e, vreg, part, from)
                            : unpackIntegers(e, vreg, part, from);
}

std::optional<Half> bf16HalfIn(const Emitter& e, Operand wide) {
  const std::optional<isa::Instruction> writer = e.writerOf(wide);
  if (!writer || writer->opcode != Opcode::kVUnpack || writer->format != Format::kBf16)
    return std::nullopt;
  return Half{writer->operands[0], writer->operands[1].asSigned()};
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
  if (parts.size() == 2 && e.chip().vpu.features.contains(isa::Feature::kBf16Compare)) {
    if (const std::optional<Operand> mask = comparedAsBf16(e, parts[0], parts[1])) return *mask;
  }
  return packByHalves(e, Opcode::kMPack, parts);
}

}  // namespace tpusim::compiler
