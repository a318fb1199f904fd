// The `traces` folder turns the simulator's events into things that people read. It only listens,
// so nothing here can change a value or a cycle. Its parts:
//
//     report.h          the totals of one launch, which report_builder.h adds up from the events
//     render.h          a report as text and as JSON
//     profile.h         the totals of a whole program; pipeline.h has those of an MPMD program
//     timeline/         what happened in each cycle, with repeats folded
//     views.h           a timeline as a page, a trace for Perfetto or a file for XProf
//
// This header is the report of one launch. docs/reference/reports.md defines each figure.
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

/// The causes whose cost a report gives.
constexpr std::array kOverheads = {isa::Cause::kCompat, isa::Cause::kCast, isa::Cause::kRelayout,
                                   isa::Cause::kSpill};

struct Overhead {
  int64_t instructions = 0;
  /// The cycles saved by a rerun in which these instructions take no time. Empty until that rerun
  /// has been made.
  std::optional<int64_t> cycles;
};

/// A buffer in VMEM or SMEM. `bytes` and `padding_bytes` are the size of one of its copies.
struct BufferUse {
  std::string name;
  int64_t bytes;
  int64_t padding_bytes;
  int copies;
  /// False if it shares its space with larger buffers, and so adds nothing to the peak.
  bool at_peak = true;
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
  /// The saving of each line, the largest first. They add up to `saved_cycles`, and some may be
  /// negative.
  std::vector<LineCycles> lines;
};

/// One thing that compat mode did, or one movement of data within VMEM and the vregs.
struct Rewrite {
  std::string what;
  std::string location;
  int64_t instructions;
  /// The cycles charged to its instructions. Work that overlaps with the MXU's is charged none.
  int64_t cycles;
};

/// One chip's part in a launch. The cycles are those of its slowest core.
struct ChipUse {
  int chip;
  int64_t cycles = 0;
  int64_t body_cycles = 0;
  int64_t sent_bytes = 0;
  int64_t received_bytes = 0;
};

/// Traffic between chips. A copy counts once, however many hops it takes.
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
  int64_t wait_cycles = 0;  ///< Cycles in which the core waited for a copy or a semaphore.
  EnumArray<Unit, int64_t> busy_cycles{};
  /// The cycles in which the core issued nothing, by reason. The entry for `kWait` equals
  /// `wait_cycles`.
  EnumArray<StallReason, int64_t> stalls{};
  EnumArray<isa::Cause, Overhead> overhead{};

  /// Three cycles that say how far the launch could overlap with its neighbours: when its first
  /// read of HBM landed, when HBM started work, and when it stopped. Zero if the launch did not use
  /// HBM.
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
  /// How many SparseCores the cores belong to. Zero if all the cores are TensorCores.
  int sparse_cores = 0;
  /// Whether any of the cores is a TensorCore.
  bool uses_tensor_core = true;
  /// The chips that ran the kernel, in the order of their numbers.
  std::vector<ChipUse> chips;
  int slowest_chip = 0;
  /// The links that carried any bytes, the busiest first.
  std::vector<LinkUse> links;

  /// The cycles of each source line, the slowest line first. They add up to `cycles`.
  std::vector<LineCycles> lines;
  std::vector<Rewrite> rewrites;
  /// The relayouts that need instructions, the largest first. Each names the two operations that
  /// wanted different layouts.
  std::vector<Rewrite> relayouts;
  /// All data movement, the slowest first: the relayouts, and the kernel's own reshapes, transposes
  /// and the like.
  std::vector<Rewrite> movements;
  /// How many instructions of each mnemonic ran, the most frequent first.
  std::vector<std::pair<std::string, int64_t>> instructions;
  /// The largest saving first. Empty until the changes have been tried.
  std::optional<std::vector<Advice>> advice;
  /// Set only if the kernel was compiled with `layouts` "best".
  std::optional<LayoutSearch> layout_search;
  std::vector<Warning> warnings;
  /// The keys of the device file that are guesses.
  std::vector<std::string> assumed;
  /// The narrowest type that the kernel computes on, and the error measured for such kernels.
  /// There is none for a generation or a kind of core that nobody measured at all.
  isa::OperandType operand_type = isa::OperandType::kWide;
  std::optional<isa::Accuracy> accuracy;

  /// `part` as a fraction of the launch's cycles.
  double shareOf(int64_t part) const;
  double utilization(Unit unit) const { return shareOf(busy_cycles[unit]); }
  /// The unit whose speeding up would save the most, or nothing if shorter latencies would.
  std::optional<Unit> bound() const;
};

/// What `report` saves compared with `baseline`, which is a launch of the same kernel.
LayoutSearch savingOver(const Report& baseline, const Report& report);

/// One report for launches of a kernel that ran side by side on different chips, and sent nothing
/// to one another.
Report joined(std::span<const Report> parts);

}  // namespace tpusim::traces
