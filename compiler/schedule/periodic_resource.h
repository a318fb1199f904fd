#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace tpusim::compiler {

/// The reservations of a resource that accepts `capacity` instructions in each period of `period`
/// cycles. A bit set marks the full periods, so the search for a free one skips 64 periods at a
/// time.
class PeriodicResource {
 public:
  PeriodicResource() = default;
  PeriodicResource(int capacity, int period) : capacity_(capacity), period_(period) {}

  /// The first cycle with room, from `cycle` on.
  int firstFrom(int cycle) const {
    int number = cycle / period_;
    while (true) {
      const int full = std::countr_one(wordOf(number) >> number % kWord);
      const bool goes_on = number % kWord + full == kWord;
      number += full;
      if (!goes_on) return std::max(cycle, number * period_);
    }
  }

  /// The last cycle with room at or before `cycle`. If there is none after `floor`, it returns some
  /// cycle at or before `floor`.
  int lastUpTo(int cycle, int floor) const {
    int number = cycle / period_;
    while (number >= floor / period_) {
      const int full = std::countl_one(wordOf(number) << (kWord - 1 - number % kWord));
      const bool goes_on = full == number % kWord + 1;
      number -= full;
      if (!goes_on) break;
    }
    return std::min(cycle, (number + 1) * period_ - 1);
  }

  void take(int cycle) { add(cycle / period_, 1); }
  void release(int cycle) { add(cycle / period_, -1); }

 private:
  static constexpr int kWord = 64;

  uint64_t wordOf(int number) const {
    return number / kWord < std::ssize(full_) ? full_[number / kWord] : 0;
  }

  void add(int number, int change) {
    if (number >= std::ssize(taken_)) {
      full_.resize(2 * (number / kWord) + 1);
      taken_.resize(full_.size() * kWord);
    }
    const uint64_t bit = uint64_t{1} << number % kWord;
    taken_[number] += change;
    if (taken_[number] >= capacity_) {
      full_[number / kWord] |= bit;
    } else {
      full_[number / kWord] &= ~bit;
    }
  }

  int capacity_ = 1;
  int period_ = 1;
  std::vector<uint8_t> taken_;
  std::vector<uint64_t> full_;  ///< A bit for each period, set if it is full.
};

}  // namespace tpusim::compiler
