// The state of layout assignment: the layout of each value so far, and the means to convert a value
// to another layout.
#pragma once

#include <map>

#include "compiler/common/mlir.h"
#include "compiler/layout/layout.h"

namespace tpusim::compiler {

/// The choices in which the layout search departs from Mosaic. Each operation that has a choice
/// numbers its alternatives from 1. The copies of an unrolled operation share a source location,
/// and so they all choose alike.
struct Decisions {
  /// A location, and the name of an operation.
  using Place = std::pair<const void*, const void*>;
  struct Move {
    Place place;
    int alternative;
    /// Whether it lets a load or a store take the layout of the operation beside it.
    bool frees_access;
    bool operator==(const Move&) const = default;
  };

  std::map<Place, int> taken;
  /// Filled in during an assignment: each alternative that would have given a different layout, in
  /// program order.
  std::vector<Move> offered;
};

class Assignment {
 public:
  /// Without `decisions`, only a `tpu.layout_choice` departs from Mosaic.
  Assignment(int sublanes, Decisions* decisions) : sublanes(sublanes), decisions_(decisions) {}

  bool has(Value value) const { return entries_.contains(value); }
  Layout of(Value value) const { return entries_.at(value).layout; }
  /// Sets the layout of a value. `source` is the operand that the layout was derived from, if there
  /// is one, and is used to explain relayouts.
  void set(Value value, const Layout& layout, Value source = {});

  /// Makes `operand` arrive in `layout`, by inserting a relayout if need be. `leader` is the
  /// operand from which the user took that layout, if there is one.
  void require(mlir::OpOperand& operand, const Layout& layout, Value leader = {});

  /// An alternative that does not apply is left empty, so that the others keep their numbers.
  using Alternatives = SmallVector<std::optional<Layout>>;
  /// The layout that `op` takes for `value`: `usual`, unless something decides otherwise.
  Layout choose(Operation* op, Value value, const Layout& usual,
                llvm::function_ref<Alternatives()> alternatives);

  /// Whether the value can be made in any layout, so that it need never be moved.
  static bool isFlexible(Value value);
  /// Erases what was made again in another layout and has no use left.
  static void eraseLeftovers(func::FuncOp kernel);

  const int sublanes;

 private:
  struct Entry {
    Layout layout;
    /// The operation that first decided this layout.
    Operation* origin;
  };

  bool takes(Operation* op, int alternative);
  /// Recomputes a value directly in `layout`, as is possible for a constant or a load. Returns null
  /// if it is not.
  Value remade(Value value, const Layout& layout);
  std::string reasonFor(Value value, Operation* user, const Layout& layout, Value leader) const;

  Decisions* decisions_;
  llvm::DenseMap<Value, Entry> entries_;
  llvm::DenseSet<std::pair<Decisions::Place, int>> offered_;
};

/// Gives each vector of the kernel a layout.
void assignLayouts(func::FuncOp kernel, int sublanes, Decisions* decisions = nullptr);

}  // namespace tpusim::compiler
