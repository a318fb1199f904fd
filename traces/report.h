// What one launch came to. docs/reports.md defines each figure.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "isa/error.h"
#include "isa/generation.h"
#include "isa/instruction.h"
#include "isa/shape.h"
#include "isa/topology.h"
#include "traces/stalls.h"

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
  int64_t instructions = 0;
};

/// A change to the kernel, and what the changed kernel saved when it was simulated.
struct Advice {
  std::string kind;
  std::string location;
  std::string message;
  int64_t saves_cycles;
};

/// What the search for layouts gained over Mosaic's.
struct LayoutSearch {
  int64_t saved_cycles = 0;
  /// What each line saved, the most first. They add up to `saved_cycles`, so some may be negative.
  std::vector<LineCycles> lines;
};

/// One thing that compat mode did, or one movement of data within VMEM and the vregs.
struct Rewrite {
  std::string what;
  std::string location;
  int64_t instructions;
  /// Those that its instructions own. Work that hides beside the MXU's owns none.
  int64_t cycles;
};

/// The times are those of its slowest core.
struct ChipUse {
  int chip;
  int64_t cycles = 0;
  int64_t body_cycles = 0;
  int64_t sent_bytes = 0;
  int64_t received_bytes = 0;
};

/// Between chips, counted once whatever the hops.
struct Traffic {
  int64_t sent_bytes = 0;
  int64_t copies = 0;
};

struct LinkUse {
  isa::Link link;
  int64_t bytes;
  /// What its bytes would take at the link's full rate.
  int64_t busy_cycles;
};

/// Counts of bytes and instructions are over all cores. Times are those of the core that finished
/// last, of its chip's HBM, and of the busiest link.
struct Report {
  std::string kernel;
  std::string device;
  /// What tells launches of one kernel apart: the extents of the grid, the path of
  /// `jax.named_scope`s, and the line that called the kernel. Each may be empty.
  Shape grid;
  std::string scope;
  std::string call_site;
  int64_t cycles = 0;
  double time_us = 0;
  int64_t body_cycles = 0;
  int64_t wait_cycles = 0;  ///< In which the core stood still for a copy or a semaphore.
  EnumArray<Unit, int64_t> busy_cycles{};
  /// The cycles in which the core issued nothing. Those of `kWait` are `wait_cycles`.
  EnumArray<StallReason, int64_t> stalls{};
  EnumArray<isa::Cause, Overhead> overhead{};

  /// Cycles from the start, which say how far the launch could overlap with its neighbours: when
  /// its first read of HBM had landed, and when HBM began and ended its work. Zero if there was
  /// none.
  struct {
    int64_t first_landing = 0;
    int64_t hbm_start = 0;
    int64_t hbm_end = 0;
  } ends;

  MemoryUse vmem;
  MemoryUse smem;
  int64_t hbm_read_bytes = 0;
  int64_t hbm_written_bytes = 0;
  Traffic ici;
  Traffic dcn;

  isa::Topology topology;
  int cores_per_chip = 1;
  /// How many SparseCores those are the subcores of. Zero if they are TensorCores.
  int sparse_cores = 0;
  /// Those that ran the kernel, by number.
  std::vector<ChipUse> chips;
  int slowest_chip = 0;
  /// Those that carried any bytes, the busiest first.
  std::vector<LinkUse> links;

  /// The dearest first. They add up to `cycles`.
  std::vector<LineCycles> lines;
  std::vector<Rewrite> rewrites;
  /// Those that take any instructions, the most first. Each says which operations disagreed.
  std::vector<Rewrite> relayouts;
  /// The relayouts, and the kernel's own reshapes, transposes and the like. The dearest first.
  std::vector<Rewrite> movements;
  /// Of those that ran, by mnemonic. The most first.
  std::vector<std::pair<std::string, int64_t>> instructions;
  /// The largest saving first. Empty until the changes have been tried.
  std::optional<std::vector<Advice>> advice;
  /// Only with the best layouts.
  std::optional<LayoutSearch> layout_search;
  std::vector<Warning> warnings;
  /// The keys of the device file that are guesses.
  std::vector<std::string> assumed;
  /// The narrowest type that the kernel computes on, and the error measured for such kernels.
  isa::OperandType operand_type = isa::OperandType::kWide;
  isa::Accuracy accuracy;

  /// Of the launch's cycles.
  double shareOf(int64_t part) const;
  double utilization(Unit unit) const { return shareOf(busy_cycles[unit]); }
  /// The unit whose speeding up would save the most, or nothing if shorter latencies would.
  std::optional<Unit> bound() const;
};

/// What `report` saves over `baseline`, a launch of the same kernel.
LayoutSearch savingOver(const Report& baseline, const Report& report);

/// One report for launches of a kernel that ran side by side on different chips, and sent nothing
/// to one another.
Report joined(std::span<const Report> parts);

}  // namespace tpusim::traces
