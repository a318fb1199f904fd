#include "sim/memory/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "isa/error.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

using isa::Space;

namespace {

/// A result is mostly fresh memory, and faulting that in by small pages takes longer than most
/// kernels take to fill it.
void preferHugePages(std::byte* memory, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  void* first = memory;
  if (std::align(kHugePage, kHugePage, first, bytes))
    madvise(first, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

}  // namespace

int64_t addressesIn(const isa::Buffer& buffer) {
  return buffer.space == Space::kVmem ? buffer.bytes() / (int64_t{4} * isa::TensorCore::kLanes)
                                      : product(buffer.type.shape);
}

bool isHeld(const isa::Buffer& buffer, bool with_values) {
  return with_values || buffer.space == Space::kSmem ||
         (buffer.is_control_input && isa::isSparseCoreVmem(buffer.space));
}

Storage::Storage(const isa::Buffer& buffer, const LaunchArrays& arrays, bool with_values,
                 FreshMemory fresh)
    : buffer_(&buffer),
      size_(addressesIn(buffer)),
      fresh_word_(
          wordOf(fresh) &
          isa::lowBits(buffer.space == Space::kVmem ? 32 : isa::bitsOf(buffer.type.format))) {
  const int64_t elements = product(buffer.type.shape);
  if (buffer.space == Space::kSemaphore) {
    semaphores_.resize(elements);
  } else if (buffer.space == Space::kHbm) {
    if (buffer.input >= 0) host_ = arrays.inputs[buffer.input];
    if (buffer.output >= 0 && !arrays.outputs.empty()) {
      writable_host_ = arrays.outputs[buffer.output];
    } else if (!with_values && !buffer.is_control_input) {
      host_ = nullptr;
    }
    const size_t bytes = elements * isa::hostBytesOf(buffer.type.format);
    const bool is_scratch = buffer.input < 0 && !writable_host_;
    if (is_scratch && (buffer.is_control_input || (buffer.output < 0 && with_values))) {
      own_host_.resize(bytes);
      writable_host_ = own_host_.data();
    }
    if (writable_host_) {
      preferHugePages(writable_host_, bytes);
      // An aliased result starts as its operand, which stays as it is unless they are one array.
      if (!host_) {
        std::memset(writable_host_, static_cast<int>(fresh_word_), bytes);
      } else if (host_ != writable_host_) {
        std::memcpy(writable_host_, host_, bytes);
      }
      host_ = writable_host_;
    }
  } else if (isHeld(buffer, with_values)) {
    const size_t count = buffer.bytes() / 4;
    words_ = allocateAligned<uint32_t>(count + 1);
    std::fill_n(words_.get(), count, fresh_word_);
  }
  if (!arrays.origins.empty() && exists()) {
    const bool tiled = buffer.space == Space::kVmem;
    origins_.assign(tiled ? originOf(isa::Place{size_, 0, 0}) : elements, kNoOrigin);
  }
}

const std::byte* Storage::hostAt(const Index& index) const {
  return host_ + flatten(index, buffer_->type.shape) * isa::hostBytesOf(buffer_->type.format);
}

std::byte* Storage::writableHostAt(const Index& index) {
  if (!writable_host_) {  // A kernel may write to its operand, but the caller must not see that.
    own_host_.assign(host_, host_ + size_ * isa::hostBytesOf(buffer_->type.format));
    host_ = writable_host_ = own_host_.data();
  }
  return writable_host_ + (hostAt(index) - host_);
}

void Storage::read(const Index& start, int count, uint32_t* codes) const {
  const isa::ArrayType& type = buffer_->type;
  if (buffer_->space == Space::kVmem) {
    const isa::Place place = buffer_->placeOf(start);
    simd::extractField(isa::bitsOf(type.format), place.slot, line(place.line) + place.lane, codes,
                       count);
  } else if (host_) {
    simd::loadCodes(isa::hostBytesOf(type.format), hostAt(start), codes, count);
  } else {
    std::copy_n(&word(flatten(start, type.shape)), count, codes);
  }
}

void Storage::write(const Index& start, int count, const uint32_t* codes) {
  const isa::ArrayType& type = buffer_->type;
  const int bits = isa::bitsOf(type.format);
  if (buffer_->space == Space::kVmem) {
    const isa::Place place = buffer_->placeOf(start);
    simd::insertField(bits, place.slot, codes, line(place.line) + place.lane, count);
  } else if (host_) {
    simd::storeCodes(isa::hostBytesOf(type.format), codes, writableHostAt(start), count);
  } else {
    std::transform(codes, codes + count, &word(flatten(start, type.shape)),
                   [&](uint32_t code) { return code & isa::lowBits(bits); });
  }
}

int64_t Storage::originOf(const Index& index) const {
  if (buffer_->space == Space::kVmem) return originOf(buffer_->placeOf(index));
  return flatten(index, buffer_->type.shape);
}

int64_t Storage::originOf(const isa::Place& place) const {
  return (place.line * isa::packingOf(buffer_->type.format) + place.slot) *
             isa::TensorCore::kLanes +
         place.lane;
}

}  // namespace tpusim::sim
