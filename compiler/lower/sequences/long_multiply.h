// Integer products that one instruction cannot give: those wider than a word, and on a VPU without
// an integer multiplier, all. There the factors are cut into digits of 12 bits, whose products f32
// holds exactly.
#pragma once

#include <array>

#include "compiler/lower/emitter.h"

namespace tpusim::compiler {

/// The low word of a product, without the integer multiplier. It takes 33 instructions, as measured
/// on v4; which they are is assumed.
Operand multiplyByDigits(Emitter& e, Operand a, Operand b);

/// The high word of the product of two u32.
Operand multiplyHigh(Emitter& e, Operand a, Operand b);

/// Words 1 and 2 of the product of a number of 24 bits and one of three words. Word 0 is the
/// lowest.
std::array<Operand, 2> multiplyMantissa(Emitter& e, Operand mantissa,
                                        const std::array<Operand, 3>& words);

}  // namespace tpusim::compiler
