// The shadow of a buffer: which of its bits are undefined and, for undefined data that was stored
// there, the site that first read it.
#pragma once

#include <optional>
#include <vector>

#include "sim/checks/bit_array.h"
#include "sim/memory/box.h"
#include "sim/state/vreg_pool.h"

namespace tpusim::sim {

/// Used in place of a site for memory that was never written, and that nothing has read yet.
constexpr uint32_t kUnread = UINT32_MAX;

/// In VMEM a line is defined, undefined or mixed, and only a mixed one has a mask. Elsewhere each
/// element has a flag.
class ShadowMemory {
 public:
  /// At first the whole buffer is defined. An untracked buffer stays so, and its shadow takes no
  /// memory.
  ShadowMemory(const Storage& storage, bool is_tracked);

  /// Whether all is defined from one address up to another.
  bool isDefined(int64_t first, int64_t end) const {
    return undefined_.empty() || undefined_.count(first, end) == 0;
  }
  /// Whether nothing in it has ever been undefined.
  bool isPristine() const { return undefined_.empty(); }
  bool isDefined(int64_t address) const { return undefined_.empty() || !undefined_.test(address); }
  uint32_t siteOf(int64_t address) const { return sites_.empty() ? site_ : sites_[address]; }
  /// Make whole lines or elements defined, or undefined.
  void define(int64_t first, int64_t end) {
    if (!undefined_.empty()) undefined_.fill(first, end, false);
  }
  void undefine(int64_t first, int64_t end, uint32_t site);
  /// Makes just the elements of a box undefined.
  void undefine(const Box& box, uint32_t site);

  /// The undefined bits of a line.
  void readLine(int64_t line, uint32_t* bits) const;
  /// Replaces the undefined bits of a line where `mask` is set, or everywhere if `mask` is null. A
  /// null `bits` means that all are defined.
  void writeLine(int64_t line, const uint32_t* bits, const uint32_t* mask, uint32_t site);

  /// Reads the shadow of elements along the last axis of a box. Sets a nonzero code for each
  /// undefined element, and returns the site if any is undefined. When the box is of a view, an
  /// element of the underlying buffer counts as wholly undefined if any part of it is.
  std::optional<uint32_t> read(const Box& box, const Index& first, int count, uint32_t* codes);
  /// Writes the shadow of such elements. Without a site, they all become defined.
  void write(const Box& box, const Index& first, int count, const uint32_t* codes,
             std::optional<uint32_t> site);
  /// Like `write`, but elements that are undefined stay so. It is for stores that add.
  void add(const Box& box, const Index& first, int count, const uint32_t* codes,
           std::optional<uint32_t> site);

  friend void copy(ShadowMemory& from, const Box& source, ShadowMemory& to, const Box& target);

  /// For HBM: how many elements are undefined, and the first of them.
  std::pair<int64_t, int64_t> undefinedElements() const;

 private:
  void allocate();
  bool isTiled() const { return buffer_->space == isa::Space::kVmem; }
  bool isMixed(int64_t line) const { return !isDefined(line) && mixed_.test(line); }
  /// Makes the line mixed, and returns its mask.
  uint32_t* maskOf(int64_t line);
  /// Drops the mask of a mixed line that no longer needs it.
  void settle(int64_t line);
  /// Gives a nonzero code for each undefined element, and the site if there is any.
  std::optional<uint32_t> read(const Index& start, int count, uint32_t* codes);
  void write(const Index& start, int count, const uint32_t* codes, std::optional<uint32_t> site);

  const isa::Buffer* buffer_;
  int64_t size_;
  bool is_tracked_;
  /// Set for each address that is not wholly defined. It is allocated when the first one appears.
  BitArray undefined_;
  /// Set for each such line that is only partly undefined, and so has a mask.
  BitArray mixed_;
  std::vector<uint32_t> sites_;
  uint32_t site_ = kUnread;
  hwy::AlignedFreeUniquePtr<uint32_t[]> masks_;
};

}  // namespace tpusim::sim
