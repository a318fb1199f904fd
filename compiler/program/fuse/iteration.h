// The loops of a fusion, and where in each of its arrays a point of those loops lies.
//
// A fusion computes its root at every index. Following that index back through the views gives,
// for every value, a *position*: an affine function of the loops' variables into the value's
// elements in row-major order. A reduction and a dot each add variables of their own. For
//
//     relu(x @ w[layer].T + bias)        x: [512, 256], w: [8, 1024, 256]
//
// the variables are m and n (parallel), k (contracted) and layer (looked up at run time), and
//
//     x     256 m + k           w        262144 layer + 256 n + k
//     bias  n                   result   1024 m + n
//
// A reshape leaves a position as it is. Where another view then needs an index for each axis, a
// variable is split; and variables that run together in every array are merged again at the end.
#pragma once

#include "compiler/program/ir/ir.h"

namespace tpusim::program {

constexpr int kNoVariable = -1;

/// Where in a fusion a value is computed.
enum class Stage : uint8_t {
  kOuter,  ///< Once for each element of the root.
  kInner,  ///< On the way into the reduction.
  kLhs,    ///< On the way into the dot.
  kRhs,
  kCount
};
inline bool feedsDot(Stage stage) { return stage == Stage::kLhs || stage == Stage::kRhs; }

/// One loop of a fusion.
struct Variable {
  enum Kind : uint8_t { kParallel, kReduced, kContracted, kLookup };

  Kind kind;
  /// The length of the loop. It is 1 once the variable has been merged into another.
  int64_t size;
  /// If the variable is a free axis of one operand of the dot, that operand.
  std::optional<Stage> side;
  /// Constraints on the block size: a block must have exactly one index of the variable, or all of
  /// them.
  bool is_stepped = false;
  bool is_whole = false;
  /// Whether its steps may write the same elements, so that one core has to take them in order.
  bool is_ordered = false;
  /// Some array has only one element for each run of this many indices, as the scales of a group of
  /// weights do.
  int64_t run = 1;

  /// A lookup variable takes its value from `table[along]`, or from the table's only element. The
  /// value is clamped to below `size + overhang`. A box that starts at `size` or later is cut
  /// short.
  Value table;
  int along = kNoVariable;
  int64_t overhang = 0;
};

struct Stride {
  int variable;
  int64_t step;
  /// The variable is first divided by this.
  int64_t run = 1;

  bool operator==(const Stride&) const = default;
};

/// An affine function from the loop variables to an element's row-major position.
struct Position {
  int64_t offset = 0;
  /// In the order of the variables. No step is zero.
  SmallVector<Stride> strides;

  const Stride* find(int variable) const;
  int64_t stepOf(int variable) const;
  /// Adds `times` the other.
  void add(const Position& other, int64_t times);
  bool operator==(const Position&) const = default;
};

/// A value of the fusion at one position. A value that the fusion needs at two positions becomes
/// two terms.
struct Term {
  Value value;
  Stage stage;
  /// Where in the value the term lies. For an iota, this is the number that it gives.
  Position at;
  /// Whether the fusion reads it from memory. Otherwise it applies the value's operation.
  bool is_leaf = false;
  SmallVector<int> operands;
};

struct Output {
  /// The fusion's result. It differs from the term's value if the root is an update, or if their
  /// operation has several results.
  Value array;
  int term;
  Position at;
};

/// The variables along the rows and the lanes of the vectors of one stage.
using Plane = std::array<int, 2>;

struct Iteration {
  SmallVector<Variable, 0> variables;
  /// The terms, each after its operands.
  SmallVector<Term, 0> terms;
  SmallVector<Output, 0> outputs;
  /// The positions in `terms` of the dot and of the reduction, if the fusion has them.
  std::optional<int> dot;
  std::optional<int> reduction;

  EnumArray<Stage, Plane> planes;
  /// The contracted variable that the MXU sums over, and the operand whose rows stream through it.
  int depth = kNoVariable;
  Stage streamed = Stage::kLhs;

  int64_t sizeOf(int variable) const {
    return variable == kNoVariable ? 1 : variables[variable].size;
  }
  /// How many different elements the loops reach at a position.
  int64_t elementsAt(const Position& at) const;
  /// How many points the loops of a stage have.
  int64_t pointsOf(Stage stage) const;
};

/// Finds the loops of a set of operations that end in `root`. `stored` are the values that the
/// fusion would write. Returns nothing if the operations cannot share one loop nest, or if a block
/// of some array would not be a box that one DMA can copy.
std::optional<Iteration> iterationOf(Operation* root,
                                     llvm::function_ref<bool(Operation*)> is_member,
                                     ValueRange stored);
/// The same for an existing fusion. Throws if it has no such loops.
Iteration iterationOf(FusionOp fusion);

/// Merges variables, and chooses the planes. It is in planes.cc.
void choosePlanes(Iteration& iteration);

/// Whether a fusion needs this operand as an array in memory, as it does the start of a slice.
bool isTakenAsArray(mlir::OpOperand& use);
/// A rough count of the instructions that an operation takes for each vreg. It guides the decisions
/// of fusion, and never appears in a reported time.
int costOf(Operation* op);

}  // namespace tpusim::program
