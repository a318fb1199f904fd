// The reservation table of a block's schedule: which issue slots and pipes are taken in each cycle.
#pragma once

#include <algorithm>
#include <vector>

#include "isa/generation.h"
#include "isa/timing.h"

namespace tpusim::compiler {

class ReservationTable {
 public:
  explicit ReservationTable(const isa::Generation& chip) : chip_(chip) {}

  bool isFree(const isa::Timing& timing, int unit, int cycle) const {
    if (timing.free || cycle >= std::ssize(slots_))
      return timing.free || pipeIsFree(timing, unit, cycle);
    return slots_[cycle][timing.slot] < chip_.slots[timing.slot] && pipeIsFree(timing, unit, cycle);
  }

  void book(const isa::Timing& timing, int unit, int cycle) {
    if (timing.free) return;
    if (cycle >= std::ssize(slots_)) slots_.resize(cycle + 1);
    ++slots_[cycle][timing.slot];
    if (timing.pipe == isa::Pipe::kNone) return;
    std::vector<uint8_t>& busy = pipes_[timing.pipe][unit];
    if (cycle + timing.interval > std::ssize(busy)) busy.resize(cycle + timing.interval);
    std::fill_n(busy.begin() + cycle, timing.interval, 1);
  }

  /// The cycles that the busiest slot or pipe needs by itself, which is a lower bound on the length
  /// of any schedule.
  int busiest() const {
    int64_t most = 0;
    for (const isa::Slot slot : all<isa::Slot>()) {
      int64_t booked = 0;
      for (const auto& cycle : slots_) booked += cycle[slot];
      most = std::max(most, ceilDiv(booked, chip_.slots[slot]));
    }
    for (const auto& units : pipes_) {
      for (const std::vector<uint8_t>& busy : units)
        most = std::max<int64_t>(most, std::ranges::count(busy, 1));
    }
    return static_cast<int>(most);
  }

 private:
  bool pipeIsFree(const isa::Timing& timing, int unit, int cycle) const {
    const std::vector<uint8_t>& busy = pipes_[timing.pipe][unit];
    for (int at = cycle; at < cycle + timing.interval && at < std::ssize(busy); ++at) {
      if (busy[at]) return false;
    }
    return true;
  }

  const isa::Generation& chip_;
  std::vector<EnumArray<isa::Slot, uint8_t>> slots_;
  EnumArray<isa::Pipe, std::array<std::vector<uint8_t>, isa::kMaxUnits>> pipes_;
};

}  // namespace tpusim::compiler
