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

/// Each device of the mesh holds one part, of this type.
struct Array {
  isa::ArrayType type;
  int mesh = 0;
  isa::Site site;
  /// In a whole program, what it takes of HBM, with padding. Nothing if it is kept in VMEM.
  int64_t hbm_bytes = 0;
  /// The elements of a constant, as in a host array: one part, or each device's in turn.
  std::optional<std::string> literal;
  bool is_per_device = false;
};

struct Step;

struct Block {
  std::vector<ArrayId> parameters;
  /// Each comes after those that make its operands. The steps of a fragment are adjacent.
  std::vector<Step> steps;
  std::vector<ArrayId> results;
};

/// Whose kernel a launch runs, and what for. All but the first are the compiler's own.
enum class WorkKind : uint8_t { kKernel, kMatmul, kConvolution, kCollective, kOther, kCount };
std::string_view nameOf(WorkKind kind);

/// A kernel on every device of the step's mesh. It may see an array in another shape.
struct Launch {
  size_t kernel;
  /// The same work in other tiles. The runtime takes whichever is fastest.
  std::vector<size_t> alternatives;
  WorkKind kind = WorkKind::kKernel;
  /// Of its dots, on one device.
  int64_t flops = 0;
  /// Of a collective: a bit for each axis of the topology whose links it uses.
  int64_t links = 0;
  /// Of a collective whose traffic repeats itself: as for `isa::Topology::foldedTo`.
  Shape cell;
  /// By result, if not empty: the operand that it updates in place, or -1; and those whose memory
  /// it can take if nothing needs them later.
  std::vector<int> overwrites;
  std::vector<std::vector<int>> reuses;

  /// The indices and the offsets that the compiler's own kernels read decide only where they copy
  /// from. So such a kernel takes the same time on any operands, and is timed without them.
  bool hasFixedTime() const { return kind != WorkKind::kKernel && kind != WorkKind::kCollective; }
};

/// Copies from the parts of the step's one operand to those of its one result, on another mesh. It
/// holds up nothing but the fragments that need that.
struct Exchange {
  std::vector<Move> moves;
  /// The shape in which the moves see a part of the operand.
  Shape source_shape;
};

/// Passes the step's operands through `body` again and again, for as long as `condition` makes of
/// them an integer that is not zero.
struct Loop {
  Block condition;
  Block body;
  /// If they are known. The condition is then empty.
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
  /// Where its results are.
  int mesh = 0;
  int fragment = kNoFragment;
  std::string name;
  isa::Site site;
  /// As `scopeOf` gives it.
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

/// How an array of the user's is spread over the mesh of an input or an output.
struct Port {
  /// Of the whole array.
  Shape shape;
  Sharding sharding;
  /// Of an output: it is boolean, and true wherever its array is not zero.
  bool is_mask = false;
  /// Of an input: the program may write over it.
  bool is_donated = false;
};

struct Plan {
  isa::Generation chip;
  std::vector<Mesh> meshes;
  /// Not scheduled, unless the input was a listing that is.
  std::vector<isa::Program> kernels;
  /// For `layouts` "best", each of the user's kernels again with Mosaic's layouts, which it has to
  /// beat.
  std::map<size_t, isa::Program> baselines;
  /// By kernel. Empty for a listing, a whole program, or a module that the user's passes change.
  std::vector<VariantMaker> variants;
  std::vector<Array> arrays;
  Block main;
  /// One for each parameter of `main`, and one for each result.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Warning> warnings;
  /// Whether it comes from compiler/program, and is not only the user's own launches.
  bool is_program = false;

  /// Only an MPMD program has these: the name of its schedule, and its fragments in that order.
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
