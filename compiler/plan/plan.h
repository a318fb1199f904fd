// A plan is what the compiler makes of a program, and all that the runtime carries out: launches of
// kernels and exchanges between chips, over arrays in HBM. A single kernel is a plan of one step.
//
//     arrays   a0 (input)   a1   a2   a3
//     main     a1 = launch kernel 0 (a0)          on mesh 0
//              a2 = exchange (a1)                 to mesh 1
//              a3 = loop (a2) { condition, body }
//
// Each array is made once, by one step or as a parameter of one block. A block reads only its own
// arrays and constants. Nothing here needs MLIR.
#pragma once

#include <map>
#include <optional>
#include <variant>

#include "compiler/plan/sharding.h"
#include "compiler/plan/variants.h"
#include "isa/error.h"
#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::plan {

/// A position in `Plan::arrays`.
using ArrayId = size_t;

/// An array of the plan. Each device of the mesh holds one part of it, and `type` is the type of
/// that part.
struct Array {
  isa::ArrayType type;
  int mesh = 0;
  isa::Site site;
  /// In a whole program, the bytes of HBM that one part takes, with padding. Zero if it is kept in
  /// VMEM.
  int64_t hbm_bytes = 0;
  /// For a constant, its elements as a host array. If `is_per_device`, the part of each device
  /// follows in turn.
  std::optional<std::string> literal;
  bool is_per_device = false;
};

struct Step;

struct Block {
  std::vector<ArrayId> parameters;
  /// A step comes after the steps that make its operands. The steps of a fragment are adjacent.
  std::vector<Step> steps;
  std::vector<ArrayId> results;
};

/// What a launch does. `kKernel` is the user's own Pallas kernel, and the compiler generates the
/// others.
enum class WorkKind : uint8_t { kKernel, kMatmul, kConvolution, kCollective, kOther, kCount };
std::string_view nameOf(WorkKind kind);

/// The two directions of a chip's link to its host, as bits of `Launch::links`.
constexpr int64_t kLinkToHost = int64_t{1} << 61;
constexpr int64_t kLinkFromHost = int64_t{1} << 62;

/// A kernel on every device of the step's mesh. It may see an array in another shape.
struct Launch {
  size_t kernel;
  /// Kernels that do the same work with other tiles. The runtime keeps whichever is fastest.
  std::vector<size_t> alternatives;
  WorkKind kind = WorkKind::kKernel;
  /// The FLOPs of its dots, on one device.
  int64_t flops = 0;
  /// For a collective, a bit for each axis of the topology whose links it uses. For a copy to or
  /// from the host, the bit of its direction.
  int64_t links = 0;
  /// For a collective whose traffic repeats across the slice, the cell to simulate; see
  /// `isa::Topology::foldedTo`.
  Shape cell;
  /// Either empty or indexed by result. `overwrites` is the operand that the result updates in
  /// place, or -1. `reuses` lists the operands whose memory it can take if nothing needs them
  /// later.
  std::vector<int> overwrites;
  std::vector<std::vector<int>> reuses;

  /// Whether the kernel takes the same time for all operands, and so can be timed without them.
  /// That holds for generated kernels, whose indices and offsets decide only the addresses that
  /// they copy from.
  bool hasFixedTime() const { return kind != WorkKind::kKernel && kind != WorkKind::kCollective; }
  bool crossesToHost() const { return (links & (kLinkToHost | kLinkFromHost)) != 0; }
};

/// Copies the step's one operand to its one result, which is on another mesh. It runs in the
/// background, and delays only the fragments that need the result.
struct Exchange {
  std::vector<Move> moves;
  /// The shape in which the moves see a part of the operand.
  Shape source_shape;
};

/// Runs `body` repeatedly on the step's operands, for as long as `condition` returns an integer
/// other than zero.
struct Loop {
  Block condition;
  Block body;
  /// The number of iterations, if it is known. `condition` is then empty.
  std::optional<int64_t> trips;
};

/// The step's first operand, an s32, picks the case that gets the others. One that is out of range
/// picks the last.
struct Branch {
  std::vector<Block> cases;
};

constexpr int kNoFragment = -1;

struct Step {
  std::variant<Launch, Exchange, Loop, Branch> work;
  std::vector<ArrayId> operands;
  std::vector<ArrayId> results;
  /// The mesh that holds its results.
  int mesh = 0;
  int fragment = kNoFragment;
  std::string name;
  isa::Site site;
  /// JAX's path to the operation, as `scopeOf` gives it.
  std::string scope;

  bool isTransfer() const { return std::holds_alternative<Exchange>(work); }
};

/// Steps of an MPMD program that a real runtime would run as one executable.
struct Fragment {
  /// Such as "stage1'#2": stage1, backward, microbatch 2.
  std::string name;
  int mesh = 0;
  int microbatch = -1;
  bool is_backward = false;
};

/// How an input or an output of the program is sharded over its mesh.
struct Port {
  /// The shape of the whole array.
  Shape shape;
  Sharding sharding;
  /// Whether this is a boolean output, which is true wherever the stored array is not zero.
  bool is_mask = false;
  /// Whether this is a donated input, which the program may overwrite.
  bool is_donated = false;
};

struct Plan {
  isa::Generation chip;
  std::vector<Mesh> meshes;
  /// The kernels. They are unscheduled, unless the input was a scheduled listing.
  std::vector<isa::Program> kernels;
  /// With `layouts` "best", each of the user's kernels compiled again with Mosaic's layouts, for
  /// comparison.
  std::map<size_t, isa::Program> baselines;
  /// For each kernel, the maker of its variants. Empty for a listing, a whole program, or a module
  /// that the user's passes change.
  std::vector<VariantMaker> variants;
  std::vector<Array> arrays;
  Block main;
  /// One for each parameter of `main`, and one for each result.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Warning> warnings;
  /// Whether it comes from compiler/program, and is not only the user's own launches.
  bool is_program = false;

  /// Set only for an MPMD program: the name of its schedule, and its fragments in scheduled order.
  std::optional<std::string> schedule;
  std::vector<Fragment> fragments;

  ArrayId add(Array array) {
    arrays.push_back(std::move(array));
    return arrays.size() - 1;
  }
  const Mesh& meshOf(ArrayId array) const { return meshes[arrays[array].mesh]; }
};

/// The plan that launches one program once, on one chip. Throws unless `chip` can run it.
Plan planOf(isa::Program program, isa::Generation chip);

}  // namespace tpusim::plan
