// Which bits of a buffer nothing has defined, and where those that were stored had been read.
#pragma once

#include <optional>
#include <vector>

#include "sim/checks/bit_array.h"
#include "sim/memory/box.h"
#include "sim/state/vreg_pool.h"

namespace tpusim::sim {

/// Stands for a site where the undefined data is the buffer's own, and so nothing has read it yet.
constexpr uint32_t kUnread = UINT32_MAX;

/// In VMEM a line is defined, undefined or mixed, and only a mixed one has a mask. Elsewhere each
/// element has a flag.
class ShadowMemory {
 public:
  /// It starts all defined. One that is not tracked stays so, and takes no memory.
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
  /// Replaces those where `mask` is set, or all of them if it is null. Null `bits` are all defined.
  void writeLine(int64_t line, const uint32_t* bits, const uint32_t* mask, uint32_t site);

  /// For elements along the last axis of a box: a nonzero code for each that is undefined, and the
  /// site if there is any. Through a view, an element of the base is defined or undefined as a
  /// whole.
  std::optional<uint32_t> read(const Box& box, const Index& first, int count, uint32_t* codes);
  /// Without a site, every element becomes defined.
  void write(const Box& box, const Index& first, int count, const uint32_t* codes,
             std::optional<uint32_t> site);
  /// The same, but what is undefined already stays so, as in a sum.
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
  /// Set for what is not wholly defined. Empty until anything is.
  BitArray undefined_;
  /// Of the lines that are set there, those that have a mask.
  BitArray mixed_;
  std::vector<uint32_t> sites_;
  uint32_t site_ = kUnread;
  hwy::AlignedFreeUniquePtr<uint32_t[]> masks_;
};

}  // namespace tpusim::sim
