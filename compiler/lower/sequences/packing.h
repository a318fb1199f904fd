// Widening and narrowing vregs, by the chip's instruction or else by a sequence that emulates it.
// No sequence of the real compiler is public but those for int8 on v4, so these are our own, each
// as short as we could make it. float_casts.h has those for narrow floats. The counts below are per
// 32-bit vreg, without what a block does once.
#pragma once

#include <optional>
#include <span>

#include "compiler/lower/emitter.h"

namespace tpusim::compiler {

/// Widens one part of the strips of `vreg`. For bf16 to f32, part 0 is the first half of the rows.
/// Unless the chip has an instruction for the pair of formats, `to` must have 32 bits. An emulated
/// integer takes 3 instructions.
Operand unpack(Emitter& e, Operand vreg, int part, Format from, Format to);

/// One half of the rows of a vreg of bf16.
struct Half {
  Operand vreg;
  int part;
};
/// If `wide` is the result of unpacking bf16, the half that it came from.
std::optional<Half> bf16HalfIn(const Emitter& e, Operand wide);

/// The strips of `parts`, in order, narrowed into one vreg. Unless the chip converts the pair,
/// `from` has 32 bits. Emulated, packing takes 8 to 11 instructions.
Operand pack(Emitter& e, std::span<const Operand> parts, Format from, Format to);

/// The same for masks over 32-bit elements.
Operand packMasks(Emitter& e, std::span<const Operand> parts);

/// Narrows the elements of each source into one bit field of the result's element at the same
/// position, with the first source in the lowest bits. No element moves to another word.
Operand packFields(Emitter& e, std::span<const Operand> sources, Format from, Format to);
/// The inverse: widens field `index` of each element of `bits` to fill the whole element.
Operand unpackField(Emitter& e, Operand vreg, int index, Format from, int bits);

/// Sublane s of the result is sublane `sources[s]`.
Operand permuteSublanes(Emitter& e, Operand vreg, std::span<const int> sources);

}  // namespace tpusim::compiler
