// Finds which axes of a kernel's references and vectors must have equal sizes. In a matmul with an
// accumulator, the rows of the left block, of the accumulator, of the product and of the output are
// all tied together. To change a block size, every axis that is tied to it must change.
#pragma once

#include <llvm/ADT/EquivalenceClasses.h>

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

class TiedAxes {
 public:
  /// An axis of a value. Those of size 1 are tied to nothing.
  using Axis = std::pair<Value, int64_t>;

  explicit TiedAxes(func::FuncOp kernel);

  /// All the axes that are tied to `axis`, including itself.
  SmallVector<Axis> tiedTo(Axis axis) const;
  /// Whether the size must stay as it is, because an operation that this analysis does not
  /// understand, or one that counts along the axis, depends on it.
  bool isFixed(Axis axis) const { return fixed_.contains(axis); }
  /// Whether the kernel sums or reduces over it.
  bool isReduced(Axis axis) const { return reduced_.contains(axis); }

 private:
  void visit(Operation* op);
  void tie(Axis a, Axis b);
  void tieAll(Value a, Value b);
  /// A vector that is loaded from a reference, or stored to one.
  void tieAccess(Value vector, Value ref);
  void visit(tpu::MatmulOp matmul);
  void visit(vector::ShapeCastOp reshape);
  void fixAll(Operation* op);

  llvm::EquivalenceClasses<Axis> classes_;
  llvm::DenseSet<Axis> fixed_;
  llvm::DenseSet<Axis> reduced_;
};

}  // namespace tpusim::compiler
