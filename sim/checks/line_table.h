#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "sim/checks/footprints.h"

namespace tpusim::sim {

/// A value for each line of a buffer. Most kernels treat thousands of adjacent lines alike, so one
/// entry stands for a power of two of lines, and the table is refined only when a write needs it.
/// After writes to [0, 512) and [512, 768), each entry stands for 256 lines.
template <typename T>
class LineTable {
 public:
  /// The entries that cover a range of lines. Lines that were never written may have no entry.
  std::span<const T> read(AddressRange range) const {
    const int64_t first = std::max<int64_t>(range.first, 0);
    if (first >= range.second || first >> shift_ >= std::ssize(entries_)) return {};
    return {entries_.begin() + (first >> shift_),
            entries_.begin() + std::min(((range.second - 1) >> shift_) + 1, std::ssize(entries_))};
  }

  /// Entries that cover exactly the range, cut to the first `lines` lines, for the caller to
  /// change.
  std::span<T> write(AddressRange range, int64_t lines) {
    const int64_t first = std::max<int64_t>(range.first, 0);
    const int64_t end = std::min(range.second, lines);
    if (first >= end) return {};
    refine(std::countr_zero(static_cast<uint64_t>(first | end)));
    if (end >> shift_ > std::ssize(entries_)) entries_.resize(end >> shift_);
    return {entries_.begin() + (first >> shift_), entries_.begin() + (end >> shift_)};
  }

 private:
  void refine(int shift) {
    if (shift >= shift_) return;
    std::vector<T> finer;
    for (const T& entry : entries_) finer.insert(finer.end(), size_t{1} << (shift_ - shift), entry);
    entries_ = std::move(finer);
    shift_ = shift;
  }

  int shift_ = 62;
  std::vector<T> entries_;
};

}  // namespace tpusim::sim
