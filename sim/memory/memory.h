// The contents of a launch's buffers.
#pragma once

#include <hwy/aligned_allocator.h>

#include <cstdint>
#include <new>
#include <optional>
#include <vector>

#include "isa/program.h"
#include "sim/launch.h"

namespace tpusim::sim {

/// What memory holds before it is written: NaN in every float format that has one, and -1.
constexpr uint32_t kPoison = 0xffffffff;
constexpr uint32_t wordOf(FreshMemory fresh) { return fresh == FreshMemory::kZero ? 0 : kPoison; }

/// Uninitialised memory that is aligned for the host's widest vectors.
template <typename T>
hwy::AlignedFreeUniquePtr<T[]> allocateAligned(size_t count) {
  auto memory = hwy::AllocateAligned<T>(count);
  if (!memory) throw std::bad_alloc();
  return memory;
}

/// The number of addresses in a buffer: lines if it is in VMEM, and otherwise elements.
int64_t addressesIn(const isa::Buffer& buffer);

/// Whether the simulator allocates memory for an on-chip buffer. A timing-only launch does without
/// most.
bool isHeld(const isa::Buffer& buffer, bool with_values);

struct Semaphore {
  int64_t own_count = 0;
  /// For a semaphore that outlives the launch, these point to its count in the `PersistentState`
  /// and give its handle there. Otherwise they are null and zero.
  int64_t* persistent_count = nullptr;
  int handle = 0;
  /// The instruction that last raised it, if any has, and the number of the core that ran that.
  int raised_on = 0;
  const isa::Instruction* raised_by = nullptr;

  int64_t& count() { return persistent_count ? *persistent_count : own_count; }
  int64_t count() const { return persistent_count ? *persistent_count : own_count; }
};

/// One buffer. VMEM is tiled and packed as on the chip. HBM is the caller's row-major array, so no
/// operand is copied; its tiling matters only to the timing of DMAs.
class Storage {
 public:
  Storage(const isa::Buffer& buffer, const LaunchArrays& arrays, bool with_values,
          FreshMemory fresh = FreshMemory::kUndefined);
  /// An empty placeholder, for a shared buffer that another core stores.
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
  /// The value that a load returns for an address outside the buffer.
  uint32_t freshWord() const { return fresh_word_; }
  uint32_t& word(int64_t number) { return words_[number]; }
  const uint32_t& word(int64_t number) const { return words_[number]; }
  Semaphore& semaphore(int64_t number) { return semaphores_[number]; }
  const Semaphore& semaphore(int64_t number) const { return semaphores_[number]; }

  /// For a buffer in HBM: the host address of an element, for reading or for writing.
  const std::byte* hostAt(const Index& index) const;
  std::byte* writableHostAt(const Index& index);

  /// Read or write the codes of `count` elements along the last axis. The elements must not cross a
  /// multiple of 128.
  void read(const Index& start, int count, uint32_t* codes) const;
  void write(const Index& start, int count, const uint32_t* codes);

  /// For each element, the site that stored it. Empty unless the launch asked for origins.
  std::vector<uint32_t>& origins() { return origins_; }
  /// An element's position in `origins`. The elements of one line have consecutive positions.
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

/// The first line of a load or store, if it accesses a whole vreg of adjacent lines that are all in
/// bounds. Nearly every access does, so callers use this as their fast path.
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
