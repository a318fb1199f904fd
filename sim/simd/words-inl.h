// What the SIMD routines share. Highway includes this once per target, hence the toggling guard.
#if defined(TPUSIM_SIM_SIMD_WORDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TPUSIM_SIM_SIMD_WORDS_INL_H_
#undef TPUSIM_SIM_SIMD_WORDS_INL_H_
#else
#define TPUSIM_SIM_SIMD_WORDS_INL_H_
#endif

#include <hwy/highway.h>

#include "isa/format.h"

HWY_BEFORE_NAMESPACE();
namespace tpusim::sim::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using WordTag = hn::CappedTag<uint32_t, 16>;
using IntTag = hn::Rebind<int32_t, WordTag>;
using FloatTag = hn::Rebind<float, WordTag>;
using Words = hn::Vec<WordTag>;
using Ints = hn::Vec<IntTag>;
using Floats = hn::Vec<FloatTag>;

HWY_INLINE Words words(uint32_t value) { return hn::Set(WordTag(), value); }
HWY_INLINE Ints ints(int32_t value) { return hn::Set(IntTag(), value); }
HWY_INLINE Floats floats(float value) { return hn::Set(FloatTag(), value); }

template <typename V>
HWY_INLINE Words asWords(V v) {
  return hn::BitCast(WordTag(), v);
}
template <typename V>
HWY_INLINE Ints asInts(V v) {
  return hn::BitCast(IntTag(), v);
}
template <typename V>
HWY_INLINE Floats asFloats(V v) {
  return hn::BitCast(FloatTag(), v);
}

/// Reads words as f32 operands, with subnormals as zero.
HWY_INLINE Floats operand(Words w) {
  const auto tiny = hn::Eq(hn::And(w, words(isa::kInfinity)), words(0));
  return asFloats(hn::IfThenElse(tiny, hn::And(w, words(isa::kSignBit)), w));
}

/// Writes f32 results, with subnormals flushed and one NaN.
HWY_INLINE Words result(Floats f) {
  return asWords(
      hn::IfThenElse(hn::IsNaN(f), asFloats(words(isa::kQuietNan)), operand(asWords(f))));
}

/// f32 rounded to bf16, in the high half of each word.
HWY_INLINE Words roundedToBf16(Words w) {
  const Words clean = result(asFloats(w));
  const Words odd = hn::And(hn::ShiftRight<16>(clean), words(1));
  return hn::And(hn::Add(hn::Add(clean, words(0x7fff)), odd), words(0xffff0000));
}

/// `out[i] = function(in[i]...)`.
template <typename Function, typename... Inputs>
HWY_INLINE void map(size_t count, uint32_t* out, Function function, Inputs... in) {
#pragma unroll 2
  for (size_t i = 0; i < count; i += hn::Lanes(WordTag())) {
    hn::StoreU(function(hn::LoadU(WordTag(), in + i)...), WordTag(), out + i);
  }
}

}  // namespace tpusim::sim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
