// What one launch came to. docs/reports.md defines each figure.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "isa/error.h"
#include "isa/instruction.h"
#include "isa/shape.h"

namespace tpusim::traces {

enum class Unit : uint8_t { kMxu, kVpu, kXlu, kEup, kVmem, kScalar, kHbm, kIci, kCount };
std::string_view nameOf(Unit unit);

/// The causes that a report prices.
constexpr std::array kOverheads = {isa::Cause::kCompat, isa::Cause::kCast, isa::Cause::kRelayout,
                                   isa::Cause::kSpill};

struct Overhead {
  int64_t instructions = 0;
  /// Saved by a rerun in which these instructions are free. Empty until that has been done.
  std::optional<int64_t> cycles;
};

/// The sizes are of one copy.
struct BufferUse {
  std::string name;
  int64_t bytes;
  int64_t padding_bytes;
  int copies;
};

struct MemoryUse {
  std::vector<BufferUse> buffers;
  int64_t limit_bytes = 0;

  int64_t peakBytes() const;
};

struct LineCycles {
  std::string location;
  int64_t cycles;
};

/// One thing that compat mode did.
struct Rewrite {
  std::string what;
  std::string location;
  int64_t instructions;
  /// Those that its instructions own. Work that hides beside the MXU's owns none.
  int64_t cycles;
};

struct Report {
  std::string kernel;
  std::string device;
  int64_t cycles = 0;
  double time_us = 0;
  int64_t body_cycles = 0;
  EnumArray<Unit, int64_t> busy_cycles{};
  EnumArray<isa::Cause, Overhead> overhead{};

  MemoryUse vmem;
  MemoryUse smem;
  int64_t hbm_read_bytes = 0;
  int64_t hbm_written_bytes = 0;

  /// The dearest first. They add up to `cycles`.
  std::vector<LineCycles> lines;
  std::vector<Rewrite> rewrites;
  std::vector<Warning> warnings;
  /// The keys of the device file that are guesses.
  std::vector<std::string> assumed;

  double utilization(Unit unit) const;
  /// The busiest unit, or nothing if none is busy for even half the time: then latency bounds it.
  std::optional<Unit> bound() const;
};

}  // namespace tpusim::traces
