// Casts between f32 and the floats of 8 and 4 bits.
//
// Each direction has several recipes, all exact on every code. A recipe may need certain conversion
// instructions. Among the recipes that the chip can run, the one with the fewest instructions is
// chosen. The real compiler's sequences are not public, so these are our own.
#pragma once

#include "compiler/lower/emitter.h"

namespace tpusim::compiler {

/// Widens one part of the strips of `vreg` to f32.
Operand unpackFloats(Emitter& e, Operand vreg, int part, Format from);

/// Converts codes to f32. Each word must hold one code, sign-extended.
Operand decodeFloats(Emitter& e, Operand code, Format format);

/// Rounds each f32 to a code of `format`. The code is in the low bits of its word, and the other
/// bits are zero.
Operand encodeFloats(Emitter& e, Operand x, Format format);

}  // namespace tpusim::compiler
