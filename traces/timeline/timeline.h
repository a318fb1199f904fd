// What happened when, in one launch. Each core, DMA queue and link is a track: a list of nodes that
// follow each other without a gap. Whatever repeats is folded, so a grid of 64 by 64 by 64 steps
// becomes something like
//
//     prologue, 4096 x (first step, 62 x (step), last step), epilogue
//
// and takes as little room as one of 4 by 4 by 4. Folding loses nothing: unfolded, a track has
// every bundle at its cycle. Only a launch too irregular for `Limits` ends in summaries.
#pragma once

#include <boost/container/small_vector.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::traces {

/// Every cycle of a core is in `kIssue` or in `kStall`. Queues and links have `kCopy` alone.
enum class Row : uint8_t {
  kIssue,
  kStall,
  kMxu,
  kWeights,
  kVpu,
  kXlu,
  kEup,
  kLoad,
  kStore,
  kScalar,
  kCopy,
  kCount
};

struct SourceLine {
  std::string file;
  int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};
/// The entry of `Timeline::lines` for all that is outside the kernel function.
constexpr uint32_t kPipelineLine = 0;

/// Why some work exists.
struct Origin {
  isa::Cause cause = isa::Cause::kPipeline;
  uint32_t line = kPipelineLine;
  /// An overhead's work is hidden while at least half the MXUs multiply, or while a copy is under
  /// way that the core then has to wait for. This locates the work; only a rerun prices it.
  bool hidden = false;

  auto operator<=>(const Origin&) const = default;
};

/// Busy cycles of one unit or slot.
using Loads = std::map<std::pair<Row, Origin>, int64_t>;

/// Its instructions that take time.
using Bundle = boost::container::small_vector<const isa::Instruction*, 4>;

struct IssuedBundle {
  int32_t stall;    ///< Cycles since the bundle before, not counting its own.
  uint32_t reason;  ///< A phrase: what it stalled for.
  uint16_t owner;   ///< A place in the bundle.
  bool beside_mxu;

  auto operator<=>(const IssuedBundle&) const = default;
};

/// One way in which a block issued.
struct IssuedBlock {
  uint32_t block;
  std::vector<IssuedBundle> bundles;

  auto operator<=>(const IssuedBlock&) const = default;
};

using NodeId = uint32_t;

struct Item {
  NodeId node;
  int64_t count;

  auto operator<=>(const Item&) const = default;
};

struct Idle {
  auto operator<=>(const Idle&) const = default;
};
struct BlockRun {
  uint32_t issued;  ///< Into `Timeline::issued`.
  bool behind_copy;

  auto operator<=>(const BlockRun&) const = default;
};
struct Wait {
  uint32_t what;
  Origin origin;

  auto operator<=>(const Wait&) const = default;
};
/// The time in which a copy's bytes move. Where copies share a link, the earlier hides the later.
struct Movement {
  uint32_t what;
  Origin origin;
  int64_t bytes;
  int64_t lead;  ///< Cycles since the core started it.

  auto operator<=>(const Movement&) const = default;
};
/// A stretch of which only the totals were kept.
struct Summary {
  Loads loads;
  int64_t steps = 0;

  auto operator<=>(const Summary&) const = default;
};
using Sequence = std::vector<Item>;

struct Node {
  int64_t cycles;  ///< At least 1.
  std::variant<Idle, BlockRun, Wait, Movement, Summary, Sequence> content;

  auto operator<=>(const Node&) const = default;
};

struct Track {
  /// Within its chip, such as "core 1" or "DMA from HBM".
  std::string name;
  int chip;
  bool is_core;
  /// From cycle 0.
  Sequence items;
  /// The part of a core's stalls that it spent between blocks, for a copy or a signal.
  int64_t waited = 0;
};

/// It refers to the program and the chip, which must outlive it.
struct Timeline {
  const isa::Program* program;
  const isa::Generation* chip;

  std::vector<SourceLine> lines;
  /// Such as "the result of vld", or "in0 to VMEM".
  std::vector<std::string> phrases;
  std::vector<uint32_t> line_of_site;

  struct Block {
    std::vector<Bundle> bundles;
    bool starts_step = false;  ///< Of the grid.
    int64_t runs = 0;          ///< On all cores.
  };
  std::vector<Block> blocks;
  std::vector<IssuedBlock> issued;
  /// No two are equal, and a sequence refers only to earlier ones.
  std::vector<Node> nodes;
  /// The cores come first.
  std::vector<Track> tracks;
  /// The track of the first core that finished last.
  size_t slowest_core = 0;

  Origin originOf(uint32_t block, const isa::Instruction& instruction) const {
    return {instruction.cause,
            program->blocks[block].in_body ? line_of_site[instruction.site] : kPipelineLine};
  }
};

}  // namespace tpusim::traces
