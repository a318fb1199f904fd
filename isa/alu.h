// What each elementwise operation means, one word at a time. The scalar unit and the compiler's
// constant folder run this code, and the SIMD routines of sim/ are tested against it.
//
// Float arithmetic rounds to nearest even, reads subnormals as zero, flushes subnormal results and
// returns one NaN. In `bf16`, a word is two elements.
#pragma once

#include <cstdint>

#include "isa/format.h"

namespace tpusim::isa {

enum class Alu : uint8_t {
  kNone,
  kMove,
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers only. Division by zero gives all ones.
  kRem,  // Integers only. The remainder by zero is the dividend.
  kMin,  // NaN wins, and -0 is below +0.
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,  // A count of 32 or more shifts everything out.
  kShiftRight,
  kShiftRightSigned,
  kEq,  // Comparisons give 0 or 1. Only kNe holds for NaN.
  kNe,
  kLt,
  kLe,
  kGt,
  kGe,
  kWeird,  // Infinity or NaN.
  kFloor,
  kCeil,
  kRound,
  kLeadingZeros,
  kPopCount,
  // The EUP. The chip's tables are not public, so these give the true value to within 4 ULP.
  kPow2,
  kLog2,
  kReciprocal,
  kRsqrt,
  kTanh,
  kCount
};

constexpr bool isComparison(Alu alu) { return alu >= Alu::kEq && alu <= Alu::kWeird; }

uint32_t evaluate(Alu alu, Format format, uint32_t a, uint32_t b = 0);

/// Converts a word of f32, s32 or u32 to a code of `to`. From float to integer it truncates and
/// saturates, and NaN gives the largest integer.
uint32_t convert(Format from, Format to, uint32_t word);

}  // namespace tpusim::isa
