// The `sequences` folder has the instruction sequences that stand in for an instruction that the
// chip lacks. This header has the mathematical functions. Arguments and results are f32, unless a
// name says otherwise.
//
// The lengths of the first five sequences, pops included, are those measured on v4: 15, 11, 13, 3
// and 3. The instructions in them are assumed, as are the other sequences. A chip that does not
// refine the EUP's estimates has the first three as the v6e dumps show them.
#pragma once

#include "compiler/lower/emitter.h"

namespace tpusim::compiler::recipes {

Operand reciprocal(Emitter& e, Operand x);
Operand rsqrt(Emitter& e, Operand x);
Operand sqrt(Emitter& e, Operand x);
Operand exp(Emitter& e, Operand x);
Operand log(Emitter& e, Operand x);

Operand log1p(Emitter& e, Operand x);
Operand pow(Emitter& e, Operand x, Operand y);
Operand roundHalfAway(Emitter& e, Operand x);

/// The trigonometric functions are accurate for arguments of any size. On v4 they take about 180
/// instructions, where 198 were measured.
Operand sin(Emitter& e, Operand x);
Operand cos(Emitter& e, Operand x);
Operand tan(Emitter& e, Operand x);
Operand atan2(Emitter& e, Operand y, Operand x);
Operand erf(Emitter& e, Operand x);
/// C's `fmod`, which is exact.
Operand remainder(Emitter& e, Operand x, Operand y);

Operand magnitudeOf(Emitter& e, Operand x);
Operand signOf(Emitter& e, Operand x);

/// Quotient or remainder of s32 or u32, on the scalar unit or the VPU as `file` says.
Operand divideIntegers(Emitter& e, Kind file, Alu alu, Format format, Operand a, Operand b);

}  // namespace tpusim::compiler::recipes
