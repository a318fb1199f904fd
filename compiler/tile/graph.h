// A whole MPMD program as a flat list of array operations, with no MLIR in it. It passes through:
//
//     builder.h     StableHLO's many operations, in terms of the few below
//     partition.h   whole arrays become each device's part, with exchanges between devices
//     plan.h        operations become kernels, elementwise chains fused
#pragma once

#include <array>
#include <cstddef>

#include "compiler/tile/sharding.h"
#include "isa/program.h"

namespace tpusim::tile {

/// A position in `Graph::nodes`.
using Id = size_t;

enum class Op : uint8_t {
  kInput,      ///< The program's input `number`.
  kLiteral,    ///< The elements in `text`, as in a host array.
  kFill,       ///< `word` everywhere.
  kIota,       ///< Counts along the axis `number`.
  kMap,        ///< The elementwise function `text`, of operands of the result's shape.
  kBroadcast,  ///< The operand's axis i becomes `axes[i]`. They ascend.
  kReshape,
  kTranspose,  ///< Axis i is the operand's `axes[i]`.
  kSlice,      ///< Starts at the index `axes`.
  kConcat,     ///< Along the axis `number`.
  kReduce,     ///< Combines along `axes` with the function `text`.
  kDot,        ///< See `DotForm`.
  kPallas,     ///< The kernel in the StableHLO module `text`. Its `number` results follow it.
  kResult,     ///< One result of a kernel.
  kPlace,      ///< The operand on this node's mesh, sharded as `sharding` if that is set.
  kExchange,   ///< Made of `moves` from the operand. Replaces `kPlace` in partitioning.
};

struct Element {
  isa::Format format = isa::Format::kNone;
  /// A boolean is kept as an s32 of 0 or 1, as in Pallas.
  bool is_bool = false;

  bool operator==(const Element&) const = default;
};
constexpr Element kBool{isa::Format::kS32, true};

/// Each operand's axes are the batched ones, then the free and the contracted ones in either order.
/// The result's are the batched, the left free and the right free ones.
struct DotForm {
  int batched = 0;
  int contracted = 0;
  std::array<bool, 2> contracts_first{};
  /// As `tpu.matmul` names it.
  std::string precision;
};

/// For each axis of an array, the names of the mesh's axes that split it.
using NamedSharding = std::vector<std::vector<std::string>>;

constexpr int kNoFragment = -1;

struct Node {
  Op op;
  std::vector<Id> operands;
  Element element;
  Shape shape;

  std::string text;
  Shape axes;
  int64_t number = 0;
  /// In the element's wide format: f32, s32 or u32.
  uint32_t word = 0;
  DotForm dot;
  std::optional<NamedSharding> sharding;
  std::vector<Move> moves;

  int mesh = 0;
  /// `kNoFragment` for an input or a transfer.
  int fragment = kNoFragment;
  /// The user's line, and the operation there.
  isa::Site site;

  int rank() const { return static_cast<int>(shape.size()); }
  isa::ArrayType type() const { return {element.format, shape}; }
};

struct Fragment {
  /// Such as "stage1'#2": stage1, backward, microbatch 2.
  std::string name;
  int mesh = 0;
  int microbatch = -1;
  bool is_backward = false;
};

struct Graph {
  std::vector<Mesh> meshes;
  /// In the order that each mesh runs them.
  std::vector<Fragment> fragments;
  /// Operands come before their users, and the nodes of a fragment are adjacent.
  std::vector<Node> nodes;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  std::vector<Warning> warnings;

  Id add(Node node);
  const Node& operator[](Id id) const { return nodes[id]; }
  /// Whether each node leads to an output, a transfer or a Pallas kernel.
  std::vector<bool> liveness() const;
};

/// Which axes of a node and of its operands run together. Those are called factors: the result's
/// axis i is factor i, and reduced or contracted ones follow. A factor can be split over devices,
/// or into blocks, unless it is `kWhole`.
///
///     dot of [b, m, k] and [b, k, n]:   result {0, 1, 2}, operands {0, 1, 3} and {0, 3, 2}
struct Factors {
  static constexpr int kWhole = -1;

  std::vector<int> result;
  std::vector<std::vector<int>> operands;
  int count = 0;
};
/// A reshape ties only the first axes of the groups that it splits or merges.
Factors factorsOf(const Graph& graph, const Node& node);

/// Throws an error for a gap of ours. `what` completes "tpusim does not support ... yet".
[[noreturn]] void unsupportedAt(const isa::Site& site, const std::string& what);

}  // namespace tpusim::tile
