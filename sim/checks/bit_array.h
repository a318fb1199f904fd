#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace tpusim::sim {

/// An array of bits. An operation on the range `[first, end)` takes time in proportion to that
/// range alone.
class BitArray {
 public:
  bool empty() const { return words_.empty(); }
  /// New flags are clear.
  void resize(int64_t size) { words_.resize((size + 63) / 64); }
  bool test(int64_t position) const { return (words_[position / 64] >> position % 64 & 1) != 0; }

  void fill(int64_t first, int64_t end, bool value) {
    forEachWord(first, end, [&](int64_t word, uint64_t mask) {
      words_[word] = value ? words_[word] | mask : words_[word] & ~mask;
    });
  }

  int64_t count(int64_t first, int64_t end) const {
    int64_t set = 0;
    forEachWord(first, end, [&](int64_t word, uint64_t mask) {
      if (const uint64_t bits = words_[word] & mask) set += std::popcount(bits);
    });
    return set;
  }

  /// The position of the first bit that is set. At least one must be.
  int64_t firstSet() const {
    const auto word = std::ranges::find_if(words_, [](uint64_t bits) { return bits != 0; });
    return (word - words_.begin()) * 64 + std::countr_zero(*word);
  }

 private:
  static void forEachWord(int64_t first, int64_t end, auto visit) {
    while (first < end) {
      const int64_t count = std::min(end - first, 64 - first % 64);
      visit(first / 64, ~uint64_t{0} >> (64 - count) << first % 64);
      first += count;
    }
  }

  std::vector<uint64_t> words_;
};

}  // namespace tpusim::sim
