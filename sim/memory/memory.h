// The contents of a launch's buffers.
#pragma once

#include <hwy/aligned_allocator.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "isa/program.h"
#include "sim/launch.h"

namespace tpusim::sim {

/// What memory holds before it is written: NaN in every float format that has one, and -1.
constexpr uint32_t kPoison = 0xffffffff;
constexpr uint32_t wordOf(FreshMemory fresh) { return fresh == FreshMemory::kZero ? 0 : kPoison; }

/// Its lines if it is in VMEM, or else its elements.
int64_t addressesIn(const isa::Buffer& buffer);

/// Whether a launch keeps the contents of a buffer on the chip.
bool isHeld(const isa::Buffer& buffer, bool with_values);

struct Semaphore {
  int64_t own_count = 0;
  /// For one that outlives the launch, its count and its handle in the `LastingState`. Otherwise
  /// zero.
  int64_t* lasting_count = nullptr;
  int handle = 0;
  /// The instruction that last raised it, if any has, and the number of the core that ran that.
  int raised_on = 0;
  const isa::Instruction* raised_by = nullptr;

  int64_t& count() { return lasting_count ? *lasting_count : own_count; }
  int64_t count() const { return lasting_count ? *lasting_count : own_count; }
};

/// One buffer. VMEM is tiled and packed as on the chip. HBM is the caller's row-major array, so no
/// operand is copied; its tiling matters only to the timing of DMAs.
class Storage {
 public:
  Storage(const isa::Buffer& buffer, const LaunchArrays& arrays, bool with_values,
          FreshMemory fresh = FreshMemory::kUndefined);
  /// An empty place, for a buffer that another core holds.
  explicit Storage(const isa::Buffer& buffer) : buffer_(&buffer) {}

  const isa::Buffer& buffer() const { return *buffer_; }
  /// False for the buffers that a timing-only launch does without.
  bool exists() const { return host_ != nullptr || words_ != nullptr; }

  /// Lines of VMEM, or elements of SMEM or of a semaphore array.
  int64_t size() const { return size_; }
  uint32_t* line(int64_t number) { return words_.get() + number * isa::TensorCore::kLanes; }
  const uint32_t* line(int64_t number) const {
    return words_.get() + number * isa::TensorCore::kLanes;
  }
  bool has(int64_t address) const { return address >= 0 && address < size_; }
  /// What a load finds in a word that the buffer does not have.
  uint32_t freshWord() const { return fresh_word_; }
  uint32_t& word(int64_t number) { return words_[number]; }
  const uint32_t& word(int64_t number) const { return words_[number]; }
  Semaphore& semaphore(int64_t number) { return semaphores_[number]; }
  const Semaphore& semaphore(int64_t number) const { return semaphores_[number]; }

  /// Of HBM: where an element is, for reading it or for writing it.
  const std::byte* hostAt(const Index& index) const;
  std::byte* writableHostAt(const Index& index);

  /// Move the codes of `count` elements along the last axis, which may not cross a multiple of 128.
  void read(const Index& start, int count, uint32_t* codes) const;
  void write(const Index& start, int count, const uint32_t* codes);

  /// For each element, the site that stored it. Empty unless the launch asked for origins.
  std::vector<uint32_t>& origins() { return origins_; }
  /// Elements along the last axis have consecutive positions in `origins`, within a line.
  int64_t originOf(const Index& index) const;
  int64_t originOf(const isa::Place& place) const;

 private:
  const isa::Buffer* buffer_;
  int64_t size_ = 0;
  uint32_t fresh_word_ = kPoison;
  boost::container::small_vector<Semaphore, 1> semaphores_;
  const std::byte* host_ = nullptr;
  std::byte* writable_host_ = nullptr;
  std::vector<std::byte> own_host_;
  hwy::AlignedFreeUniquePtr<uint32_t[]> words_;
  std::vector<uint32_t> origins_;
};

/// The first line of a load or store, if it takes a whole vreg of adjacent lines that the storage
/// has. Nearly all do.
inline std::optional<int64_t> wholeVregAt(const isa::Instruction& access, int64_t base,
                                          const Storage& storage, int sublanes) {
  const isa::Operands& in = access.operands;
  const int64_t first = base + in[isa::kOffset].asSigned();
  const bool is_whole =
      in[isa::kStride].value == 1 && in[isa::kSublanes].value == isa::lowBits(sublanes);
  return is_whole && first >= 0 && first + sublanes <= storage.size() ? std::optional(first)
                                                                      : std::nullopt;
}

}  // namespace tpusim::sim
