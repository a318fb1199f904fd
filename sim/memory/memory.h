// The contents of a launch's buffers.
#pragma once

#include <hwy/aligned_allocator.h>

#include <cstdint>
#include <vector>

#include "isa/program.h"
#include "sim/launch.h"

namespace tpusim::sim {

/// What memory holds before it is written: NaN in every float format that has one, and -1.
constexpr uint32_t kPoison = 0xffffffff;

/// Its lines if it is in VMEM, or else its elements.
int64_t addressesIn(const isa::Buffer& buffer);

/// One buffer. VMEM is tiled and packed as on the chip. HBM is the caller's row-major array, so no
/// operand is copied; its tiling matters only to the timing of DMAs.
class Storage {
 public:
  Storage(const isa::Buffer& buffer, const LaunchArrays& arrays, bool with_values);
  /// An empty place, for a buffer that another core holds.
  explicit Storage(const isa::Buffer& buffer) : buffer_(&buffer) {}

  const isa::Buffer& buffer() const { return *buffer_; }
  /// False for the buffers that a timing-only launch does without.
  bool exists() const { return host_ != nullptr || words_ != nullptr; }

  /// Lines of VMEM, or elements of SMEM or of a semaphore array.
  int64_t size() const { return size_; }
  uint32_t* line(int64_t number) const { return words_.get() + number * isa::kLanes; }
  uint32_t& word(int64_t number) const { return words_[number]; }
  int64_t& semaphore(int64_t number) {
    return lasting_.empty() ? semaphores_[number] : *lasting_[number].second;
  }
  /// Of a semaphore that outlives the launch, or else 0.
  int handleOf(int64_t number) const { return lasting_.empty() ? 0 : lasting_[number].first; }
  /// Gives each such semaphore in turn its handle and its count.
  void bindNext(int handle, int64_t& count) { lasting_.emplace_back(handle, &count); }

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
  const std::byte* host_ = nullptr;
  std::byte* writable_host_ = nullptr;
  std::vector<std::byte> own_host_;
  hwy::AlignedFreeUniquePtr<uint32_t[]> words_;
  std::vector<int64_t> semaphores_;
  std::vector<std::pair<int, int64_t*>> lasting_;
  std::vector<uint32_t> origins_;
};

}  // namespace tpusim::sim
