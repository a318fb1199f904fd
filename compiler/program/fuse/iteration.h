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

struct Variable {
  enum Kind : uint8_t { kParallel, kReduced, kContracted, kLookup };

  Kind kind;
  /// 1 once it has been merged into another.
  int64_t size;
  /// If it is a free axis of one of the dot's operands: that one.
  std::optional<Stage> side;
  /// A block has one index of it, or else all of them.
  bool is_stepped = false;
  bool is_whole = false;
  /// Its steps write over one another, so one core takes them in order.
  bool is_ordered = false;
  /// Some array has one element for each run of this many indices.
  int64_t run = 1;

  /// A lookup reads `table[along]`, or its only element. What it finds is clamped to below
  /// `size + overhang`; beyond `size`, the box that starts there is cut short.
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

/// A value at one position. One that the fusion needs at two is two terms.
struct Term {
  Value value;
  Stage stage;
  /// Of an iota: the number that it gives.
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
  /// Operands come first.
  SmallVector<Term, 0> terms;
  SmallVector<Output, 0> outputs;
  /// Terms.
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

/// `stored` are the fusion's results. Empty if its members cannot share one nest of loops, or if a
/// block of some array would not be a box that one DMA can copy.
std::optional<Iteration> iterationOf(Operation* root,
                                     llvm::function_ref<bool(Operation*)> is_member,
                                     ValueRange stored);
/// Throws where the other would give nothing.
Iteration iterationOf(FusionOp fusion);

/// Merges variables, and chooses the planes. It is in planes.cc.
void choosePlanes(Iteration& iteration);

/// Whether a fusion needs this operand as an array in memory, as it does the start of a slice.
bool isTakenAsArray(mlir::OpOperand& use);
/// About how many instructions an operation takes for each vreg. It guides choices, and times
/// nothing.
int costOf(Operation* op);

}  // namespace tpusim::program
