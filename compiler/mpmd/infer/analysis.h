// Mesh inference chooses a mesh for each operation that the user did not place. It first computes
// two sets of meshes for each value that has no mesh yet:
//
//   use set   The meshes on which it is wanted. It flows backwards from assigns, by union.
//   src set   The meshes on which it can be had with no new transfer. It flows forwards from
//             unassigns, by intersection.
//
//     %a = unassign %x    // from m0      src {m0}    use {m0}
//     %c = constant                       src any     use {m0, m1}
//     %b = add %a, %c                     src {m0}    use {m0}
//     assign %b to m0;  assign %c to m1
//
// An operation is then copied to each mesh of its use set, which needs no transfer as long as that
// lies within its src set. The sets are kept as attributes, so that each pass can run alone.
#pragma once

#include "compiler/mpmd/infer/mesh_set.h"

namespace tpusim::mpmd {

constexpr llvm::StringLiteral kUseSetAttr = "mpmd.use_set";
constexpr llvm::StringLiteral kSrcSetAttr = "mpmd.src_set";
/// On an operation that may be read as a reduction across meshes: which kind.
constexpr llvm::StringLiteral kReduceAttr = "mpmd.reduce";

/// Stores one kind of set as attributes: on operations, on the arguments of functions and loops,
/// and on the results of functions. Changes to arguments and results are buffered until `save`.
class SetTable {
 public:
  SetTable(ModuleOp module, StringRef attribute)
      : module_(module), name_(StringAttr::get(module.getContext(), attribute)) {}

  MeshSet of(Operation* op) const;
  MeshSet ofArgument(BlockArgument argument) const;
  MeshSet ofResult(FuncOp function, unsigned index) const;
  void set(Operation* op, MeshSet meshes) const;
  /// These two return whether anything changed.
  bool setArgument(BlockArgument argument, MeshSet meshes);
  bool setResult(FuncOp function, unsigned index, MeshSet meshes);

  /// Removes every set of this kind.
  void clear();
  void save();

 private:
  /// An operation, and its attribute that lists a dictionary per argument or per result.
  using List = std::pair<Operation*, StringRef>;
  MeshSet get(List list, unsigned index) const;
  bool put(List list, unsigned index, MeshSet meshes);

  ModuleOp module_;
  StringAttr name_;
  DenseMap<List, DenseMap<unsigned, MeshSet>> changes_;
};

struct Analysis {
  explicit Analysis(ModuleOp module)
      : graph(module), uses(module, kUseSetAttr), sources(module, kSrcSetAttr) {}

  /// The value under which the tables know `value`. For the result of a call or a loop, that is the
  /// value that its body returns.
  Value resolve(Value value) const;
  MeshSet srcOf(Value value) const;
  /// The use set that is stored for the value.
  MeshSet useOf(Value value) const;
  /// The union of the use sets of the value's users.
  MeshSet usersOf(Value value) const;
  /// The values that flow straight into `value`: an operation's inputs, or the callers' operands.
  SmallVector<Value> feeding(Value value) const;

  CallGraph graph;
  SetTable uses;
  SetTable sources;
};

/// The kind of reduction that an elementwise operation makes, if any.
std::optional<Reduction> reductionOf(Operation* op);
/// The name of the StableHLO operation that performs a kind of reduction.
StringRef operationOf(Reduction reduction);
/// If `op` is a reduce that only combines the pieces of a concatenate, that concatenate. Otherwise
/// null.
stablehlo::ConcatenateOp stackOf(Operation* op);

}  // namespace tpusim::mpmd
