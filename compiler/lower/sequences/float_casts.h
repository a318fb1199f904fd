// Casts between f32 and the floats of 8 and 4 bits.
//
// Each direction has several recipes, all exact on every code. A recipe needs certain conversions
// of the chip, and of those that it has, the one that emits the fewest instructions is taken. The
// real compiler's sequences are not public, so these are our own.
#pragma once

#include "compiler/lower/emitter.h"

namespace tpusim::compiler {

/// One part of the strips of `vreg`, as f32.
Operand unpackFloats(Emitter& e, Operand vreg, int part, Format from);

/// Each word holds one code, sign-extended.
Operand decodeFloats(Emitter& e, Operand code, Format format);

/// Rounds each f32 in place. The code is in the low bits, and the others are clear.
Operand encodeFloats(Emitter& e, Operand x, Format format);

}  // namespace tpusim::compiler
