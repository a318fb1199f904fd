#include "sim/semantics/shuffles.h"

#include <algorithm>

#include "sim/simd/simd.h"

namespace tpusim::sim {
namespace {

using isa::Format;

constexpr int kLanes = isa::TensorCore::kLanes;

/// Converts one strip of `in` into one strip of `out`.
void moveStrip(Format from, Format to, const uint32_t* in, int in_strip, Vreg out, int out_strip) {
  const int in_packing = isa::packingOf(from);
  const int out_packing = isa::packingOf(to);
  const uint32_t* source = sublaneOf(in, in_strip / in_packing);
  uint32_t* target = sublaneOf(out, out_strip / out_packing);
  alignas(64) uint32_t codes[kLanes];
  uint32_t* work = out_packing == 1 ? target : codes;
  simd::widen(from, in_strip % in_packing, source, work, kLanes);
  Format wide = isa::wideFormat(from);
  if (isa::isFloat(to) && !isa::isFloat(from)) {
    simd::convert(wide, Format::kF32, work, work, kLanes);
    wide = Format::kF32;
  }
  if (out_packing == 1) return;
  simd::convert(wide, to, codes, codes, kLanes);
  simd::insertField(isa::bitsOf(to), out_strip % out_packing, codes, target, kLanes);
}

void copySublane(const uint32_t* in, int from, Vreg out, int to) {
  std::copy_n(sublaneOf(in, from), kLanes, sublaneOf(out, to));
}

}  // namespace

void pack(Format from, Format to, const uint32_t* low, const uint32_t* high, Destination out) {
  const int strips = out.sublanes * isa::packingOf(from);
  const bool cuts_words = !isa::isFloat(from) && !isa::isFloat(to) && isa::bitsOf(from) == 32;
  if (cuts_words || (from == Format::kF32 && to == Format::kBf16)) {
    const auto packLines = cuts_words ? simd::packHalves : simd::packBf16;
    for (int sublane = 0; sublane < out.sublanes; ++sublane) {
      const uint32_t* pair = sublaneOf(2 * sublane < strips ? low : high, 2 * sublane % strips);
      packLines(pair, sublaneOf(pair, 1), sublaneOf(out.words, sublane), kLanes);
    }
    return;
  }
  for (int strip = 0; strip < strips; ++strip) {
    moveStrip(from, to, low, strip, out.words, strip);
    moveStrip(from, to, high, strip, out.words, strips + strip);
  }
}

void unpack(Format from, Format to, const uint32_t* in, int part, Destination out) {
  const int strips = out.sublanes * isa::packingOf(to);
  if (isa::isFloat(from) && to == Format::kBf16) {
    const int packing = isa::packingOf(from);
    for (int sublane = 0; sublane < out.sublanes; ++sublane) {
      const int first = part * strips + 2 * sublane;
      alignas(64) uint32_t pair[2][kLanes];
      for (const int half : {0, 1})
        simd::widen(from, first % packing + half, sublaneOf(in, first / packing), pair[half],
                    kLanes);
      simd::packBf16(pair[0], pair[1], sublaneOf(out.words, sublane), kLanes);
    }
    return;
  }
  for (int strip = 0; strip < strips; ++strip) {
    moveStrip(from, to, in, part * strips + strip, out.words, strip);
  }
}

void createMask(Format format, int first_strip, int end_strip, int first_lane, int end_lane,
                Destination out) {
  const int bits = isa::bitsOf(format);
  const int packing = isa::packingOf(format);
  for (int sublane = 0; sublane < out.sublanes; ++sublane) {
    uint32_t fields = 0;
    for (int slot = 0; slot < packing; ++slot) {
      const int strip = sublane * packing + slot;
      if (strip >= first_strip && strip < end_strip) fields |= isa::lowBits(bits) << (slot * bits);
    }
    uint32_t* line = sublaneOf(out.words, sublane);
    simd::fill(fields, line, kLanes);
    std::fill(line, line + std::clamp(first_lane, 0, kLanes), 0);
    std::fill(line + std::clamp(end_lane, 0, kLanes), line + kLanes, 0);
  }
}

void rotateSublanes(const uint32_t* in, int count, Destination out) {
  for (int s = 0; s < out.sublanes; ++s) {
    copySublane(in, s, out.words, (s + (count & (out.sublanes - 1))) % out.sublanes);
  }
}

void permuteSublanes(const uint32_t* in, uint64_t digits, Destination out) {
  for (int s = 0; s < out.sublanes; ++s, digits >>= 4) {
    copySublane(in, static_cast<int>(digits % out.sublanes), out.words, s);
  }
}

void gatherSublanes(const uint32_t* in, const uint32_t* indices, Destination out) {
  for (int i = 0; i < out.sublanes * kLanes; ++i)
    out.words[i] = sublaneOf(in, static_cast<int>(indices[i] % out.sublanes))[i % kLanes];
}

void combineHalves(const uint32_t* first, const uint32_t* second, int half, Destination out) {
  const int height = out.sublanes / 2;
  const size_t words = size_t{kLanes} * height;
  simd::copy(sublaneOf(first, half * height), out.words, words);
  simd::copy(sublaneOf(second, half * height), sublaneOf(out.words, height), words);
}

void rotateLanes(const uint32_t* in, int count, Destination out) {
  for (int s = 0; s < out.sublanes; ++s) {
    const uint32_t* line = sublaneOf(in, s);
    std::rotate_copy(line, line + kLanes - (count & (kLanes - 1)), line + kLanes,
                     sublaneOf(out.words, s));
  }
}

void broadcastLane(const uint32_t* in, int lane, Destination out) {
  for (int s = 0; s < out.sublanes; ++s) {
    simd::fill(sublaneOf(in, s)[lane], sublaneOf(out.words, s), kLanes);
  }
}

void gatherLanes(const uint32_t* in, const uint32_t* indices, Destination out) {
  for (int i = 0; i < out.sublanes * kLanes; ++i)
    out.words[i] = sublaneOf(in, i / kLanes)[indices[i] % kLanes];
}

void reduceLanes(isa::Alu alu, Format format, const uint32_t* in, Destination out) {
  // Each sublane shrinks to one SIMD group. The last steps then take all groups at once, and only
  // the first word of each is of any use.
  constexpr size_t kGroup = 16;
  alignas(64) uint32_t groups[(16 + 1) * kGroup] = {};
  for (int s = 0; s < out.sublanes; ++s) {
    const uint32_t* line = sublaneOf(in, s);
    uint32_t* work = sublaneOf(out.words, s);
    for (size_t half = kLanes / 2; half >= kGroup; half /= 2, line = work) {
      simd::evaluate(alu, format, line, line + half, half == kGroup ? groups + s * kGroup : work,
                     half);
    }
  }
  for (size_t half = kGroup / 2; half >= 1; half /= 2) {
    simd::evaluate(alu, format, groups, groups + half, groups, out.sublanes * kGroup);
  }
  for (int s = 0; s < out.sublanes; ++s)
    simd::fill(groups[s * kGroup], sublaneOf(out.words, s), kLanes);
}

void transpose(std::span<const Vreg> rows, int number, Destination out) {
  std::fill_n(out.words, out.sublanes * kLanes, 0);
  const int height = std::min(static_cast<int>(rows.size()) * out.sublanes, kLanes);
  const int first_column = number * out.sublanes;
  for (int row = 0; row < height; ++row) {
    const uint32_t* line = sublaneOf(rows[row / out.sublanes], row % out.sublanes) + first_column;
    for (int s = 0; s < out.sublanes; ++s) sublaneOf(out.words, s)[row] = line[s];
  }
}

}  // namespace tpusim::sim
