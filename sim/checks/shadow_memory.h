// Which bits of a buffer nothing has defined, and where those that were stored had been read.
#pragma once

#include <optional>
#include <vector>

#include "sim/core/vreg_pool.h"
#include "sim/memory/box.h"

namespace tpusim::sim {

/// Stands for a site where the undefined data is the buffer's own, and so nothing has read it yet.
constexpr uint32_t kUnread = UINT32_MAX;

/// In VMEM a line is defined, undefined or mixed, and only a mixed one has a mask. Elsewhere each
/// element has a flag.
class ShadowMemory {
 public:
  explicit ShadowMemory(const Storage& storage);

  bool isDefined(int64_t address) const { return states_.empty() || states_[address] == kDefined; }
  uint32_t siteOf(int64_t address) const { return sites_.empty() ? site_ : sites_[address]; }
  /// Makes a whole line or element defined, or undefined.
  void define(int64_t address) { states_[address] = kDefined; }
  void undefine(int64_t address, uint32_t site);

  /// The undefined bits of a line.
  void readLine(int64_t line, uint32_t* bits) const;
  /// Replaces those where `mask` is set, or all of them if it is null. Null `bits` are all defined.
  void writeLine(int64_t line, const uint32_t* bits, const uint32_t* mask, uint32_t site);

  friend void copy(ShadowMemory& from, const Box& source, ShadowMemory& to, const Box& target);

  /// For HBM: how many elements are undefined, and the first of them.
  std::pair<int64_t, int64_t> undefinedElements() const;

 private:
  enum State : uint8_t { kDefined, kUndefined, kMixed };

  bool isTiled() const { return buffer_->space == isa::Space::kVmem; }
  /// Makes the line mixed, and returns its mask.
  uint32_t* maskOf(int64_t line);
  /// Drops the mask of a mixed line that no longer needs it.
  void settle(int64_t line);
  /// Gives a nonzero code for each undefined element, and the site if there is any.
  std::optional<uint32_t> read(const Index& start, int count, uint32_t* codes);
  void write(const Index& start, int count, const uint32_t* codes, std::optional<uint32_t> site);

  const isa::Buffer* buffer_;
  int64_t size_;
  /// Empty for an operand that is all defined.
  std::vector<State> states_;
  std::vector<uint32_t> sites_;
  uint32_t site_ = kUnread;
  hwy::AlignedFreeUniquePtr<uint32_t[]> masks_;
};

}  // namespace tpusim::sim
