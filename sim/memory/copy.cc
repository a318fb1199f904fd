#include "sim/memory/copy.h"

#include <hwy/cache_control.h>

#include <cstring>

#include "sim/simd/simd.h"

namespace tpusim::sim {
namespace {

using isa::Space;

constexpr int kLanes = isa::TensorCore::kLanes;

/// Copies the origins of elements. An element without an origin gets the copy's site only if it
/// comes from an operand.
void copyOrigins(const Box& source, const Index& from, const Box& target, const Index& to,
                 int count, uint32_t site) {
  std::array<uint32_t, kLanes> origins{};
  const auto at = [](const Box& box, const isa::ViewPart& part) {
    return &box.storage->origins()[box.storage->originOf(part.base)];
  };
  source.forEachPart(from, count, [&](const isa::ViewPart& part) {
    std::copy_n(at(source, part), part.count, &origins[part.first]);
  });
  if (source.storage->buffer().input >= 0) std::ranges::replace(origins, kNoOrigin, site);
  target.forEachPart(to, count, [&](const isa::ViewPart& part) {
    std::copy_n(&origins[part.first], part.count, at(target, part));
  });
}

/// Whether the box is a stack of matrices, and has all of each word of VMEM that it touches.
bool hasWholeWords(const Box& box) {
  const isa::Buffer& buffer = box.buffer();
  const size_t rank = box.size.size();
  const int packing = isa::packingOf(buffer.type.format);
  if (box.view || rank < 2 || box.size[rank - 2] % packing != 0) return false;
  return buffer.space == Space::kHbm ||
         (buffer.space == Space::kVmem && buffer.tiling.axes == 2 &&
          box.start[rank - 2] % packing == 0 && box.start[rank - 1] % kLanes == 0);
}

/// One end of a copy that moves whole words. A *band* is a group of adjacent rows that are packed
/// into the same words.
class Bands {
 public:
  Bands(const Box& box, int64_t first)
      : storage_(*box.storage),
        firsts_(firstColumnOf(box)),
        cursor_(firsts_),
        packing_(isa::packingOf(box.buffer().type.format)) {
    while (first-- > 0) advance();
  }

  bool isInHbm() const { return storage_.buffer().space == Space::kHbm; }
  /// Bytes from one row to the next in HBM, and words from one line of a band to the next in VMEM.
  size_t pitch() const {
    const isa::Buffer& buffer = storage_.buffer();
    return isInHbm() ? buffer.type.shape.back() * isa::hostBytesOf(buffer.type.format)
                     : buffer.linesPerTile() * kLanes;
  }
  const std::byte* host() const { return storage_.hostAt(cursor_.index()); }
  std::byte* writableHost() const { return storage_.writableHostAt(cursor_.index()); }
  uint32_t* words() const { return storage_.line(storage_.buffer().placeOf(cursor_.index()).line); }
  void advance() {
    for (int row = 0; row < packing_; ++row) cursor_.advance(1);
  }

 private:
  static Box firstColumnOf(Box box) {
    box.size.back() = 1;
    return box;
  }

  Storage& storage_;
  Box firsts_;
  Cursor cursor_;
  int packing_;
};

void prefetch(const std::byte* memory, size_t bytes) {
  constexpr size_t kCacheLine = 64;
  for (size_t offset = 0; offset < bytes; offset += kCacheLine) hwy::Prefetch(memory + offset);
}

/// Copies one of several equal parts.
void copyWholeWords(const Box& source, const Box& target, int part, int parts) {
  const isa::Format format = source.buffer().type.format;
  const int bits = isa::bitsOf(format);
  const size_t packing = isa::packingOf(format);
  const size_t bytes = isa::hostBytesOf(format);
  const size_t width = source.size.back();
  const auto band = static_cast<int64_t>(width * packing);
  const int64_t bands = product(source.size) / band;
  const int64_t first = bands * part / parts;
  Bands from(source, first);
  Bands to(target, first);
  const size_t in_pitch = from.pitch();
  const size_t out_pitch = to.pitch();
  const auto forEachLine = [&](auto move) {
    for (size_t tile = 0; tile * kLanes < width; ++tile)
      move(tile, std::min<size_t>(kLanes, width - tile * kLanes));
  };
  const int64_t plane = source.size.back() * source.size[source.size.size() - 2];
  for (int64_t number = first; number < bands * (part + 1) / parts; ++number) {
    if (from.isInHbm() && to.isInHbm()) {
      std::byte* out = to.writableHost();
      for (size_t row = 0; row < packing; ++row)
        std::memmove(out + row * out_pitch, from.host() + row * in_pitch, width * bytes);
    } else if (from.isInHbm()) {
      // The rows of a block lie in different pages, which the host's prefetcher does not follow, so
      // the next band is prefetched here.
      const bool has_next = number * band % plane + 2 * band < plane;
      forEachLine([&, in = from.host(), out = to.words()](size_t tile, size_t count) {
        for (size_t row = 0; has_next && row < packing; ++row)
          prefetch(in + (2 * packing + row) * in_pitch + tile * kLanes * bytes, count * bytes);
        simd::packRows(bits, in + tile * kLanes * bytes, in_pitch, out + tile * out_pitch, count);
      });
    } else if (to.isInHbm()) {
      forEachLine([&, in = from.words(), out = to.writableHost()](size_t tile, size_t count) {
        simd::unpackRows(bits, in + tile * in_pitch, out + tile * kLanes * bytes, out_pitch, count);
      });
    } else {
      forEachLine([&, in = from.words(), out = to.words()](size_t tile, size_t count) {
        std::memmove(out + tile * out_pitch, in + tile * in_pitch, count * sizeof *in);
      });
    }
    from.advance();
    to.advance();
  }
}

}  // namespace

void copy(const Box& source, const Box& target, uint32_t site, const InHalves& in_halves) {
  if (!source.storage->exists() || !target.storage->exists() || product(source.size) == 0) return;
  const bool has_origins = !target.storage->origins().empty();
  if (!has_origins && hasWholeWords(source) && hasWholeWords(target) &&
      source.size.back() == target.size.back()) {
    constexpr int64_t kWorthSharing = 1 << 16;
    if (!in_halves || product(source.size) < kWorthSharing || source.storage == target.storage)
      return copyWholeWords(source, target, 0, 1);
    // The first write to an operand makes a private copy of it. That is triggered here, so that the
    // two halves do not both do it.
    if (target.buffer().space == Space::kHbm) target.storage->writableHostAt(target.start);
    return in_halves([&](int half) { copyWholeWords(source, target, half, 2); });
  }
  alignas(64) uint32_t codes[kLanes];
  forEachRun(source, target, [&](const Index& from, const Index& to, int count) {
    source.read(from, count, codes);
    target.write(to, count, codes);
    if (has_origins) copyOrigins(source, from, target, to, count, site);
  });
}

}  // namespace tpusim::sim
