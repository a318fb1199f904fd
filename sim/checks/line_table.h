#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "sim/checks/footprints.h"

namespace tpusim::sim {

/// A value for each line of a buffer. Most kernels treat thousands of lines alike, so an entry
/// stands for as many as have never been told apart: after [0, 512) and [512, 768), for 256.
template <typename T>
class LineTable {
 public:
  /// The entries of the lines in the stretch. A line that was never written may have none.
  std::span<const T> read(Stretch stretch) const {
    const int64_t first = std::max<int64_t>(stretch.first, 0);
    if (first >= stretch.second || first >> shift_ >= std::ssize(entries_)) return {};
    return {
        entries_.begin() + (first >> shift_),
        entries_.begin() + std::min(((stretch.second - 1) >> shift_) + 1, std::ssize(entries_))};
  }

  /// Entries for just those lines of the stretch that are among the first `lines`.
  std::span<T> write(Stretch stretch, int64_t lines) {
    const int64_t first = std::max<int64_t>(stretch.first, 0);
    const int64_t end = std::min(stretch.second, lines);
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
