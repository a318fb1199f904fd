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

/// The rows in which a track is drawn. Every cycle of a core is in either `kIssue` or `kStall`. DMA
/// queues and links use only `kCopy`.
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

/// The source line and the cause of some work.
struct Origin {
  isa::Cause cause = isa::Cause::kPipeline;
  uint32_t line = kPipelineLine;
  /// Whether the work overlaps with something that takes longer: at least half the MXUs are
  /// multiplying, or a copy is in flight that the core later waits for. This is a hint for the
  /// viewer. Only a rerun gives the real cost of an overhead.
  bool hidden = false;

  auto operator<=>(const Origin&) const = default;
};

/// Busy cycles by row and origin.
using Loads = std::map<std::pair<Row, Origin>, int64_t>;

/// The instructions of a bundle, without those that take no time.
using Bundle = boost::container::small_vector<const isa::Instruction*, 4>;

/// When one bundle issued, and why not earlier.
struct IssuedBundle {
  int32_t stall;    ///< Stall cycles between the previous bundle and this one.
  uint32_t reason;  ///< What it waited for, as an index into `Timeline::phrases`.
  uint16_t owner;   ///< The position of the instruction that is charged with these cycles.
  bool beside_mxu;

  auto operator<=>(const IssuedBundle&) const = default;
};

/// The timing of one run of a block. Runs of a block differ when they start with different work in
/// flight.
struct IssuedBlock {
  uint32_t block;
  std::vector<IssuedBundle> bundles;

  auto operator<=>(const IssuedBlock&) const = default;
};

using NodeId = uint32_t;

/// A node, repeated `count` times.
struct Item {
  NodeId node;
  int64_t count;

  auto operator<=>(const Item&) const = default;
};

struct Idle {
  auto operator<=>(const Idle&) const = default;
};
struct BlockRun {
  uint32_t issued;  ///< An index into `Timeline::issued`.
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
  int64_t lead;  ///< Cycles from the core's start of the copy to its first byte.

  auto operator<=>(const Movement&) const = default;
};
/// An interval of which only the totals were kept.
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
  /// The name within its chip, such as "core 1" or "DMA from HBM".
  std::string name;
  int chip;
  bool is_core;
  /// The nodes of the track, starting at cycle 0.
  Sequence items;
  /// The part of a core's stalls that it spent between blocks, for a copy or a signal.
  int64_t waited = 0;
};

/// The timeline points to the program and the chip, so both must outlive it.
struct Timeline {
  const isa::Program* program;
  const isa::Generation* chip;

  std::vector<SourceLine> lines;
  /// Descriptions of stalls and copies, such as "the result of vld" or "in0 to VMEM".
  std::vector<std::string> phrases;
  std::vector<uint32_t> line_of_site;

  struct Block {
    std::vector<Bundle> bundles;
    bool starts_step = false;  ///< Whether a run of this block begins a grid step.
    int64_t runs = 0;          ///< How often it ran, over all cores.
  };
  std::vector<Block> blocks;
  std::vector<IssuedBlock> issued;
  /// No two nodes are equal, and a sequence refers only to nodes that come before it.
  std::vector<Node> nodes;
  /// The tracks of the cores come first, then those of queues and links.
  std::vector<Track> tracks;
  /// The track of the core that finished last. In a tie, the first of them.
  size_t slowest_core = 0;

  Origin originOf(uint32_t block, const isa::Instruction& instruction) const {
    return {instruction.cause,
            program->blocks[block].in_body ? line_of_site[instruction.site] : kPipelineLine};
  }
};

}  // namespace tpusim::traces
