// The `subcore` folder cuts the vectors of a SparseCore kernel into the vregs of a vector subcore.
//
// A vreg has 8 or 16 lanes, and each row of a vector is cut into as many as it needs. With 8 lanes,
// f32[2,20] is six vregs:
//
//     row 0:  0-7   8-15   16-19 and four unused lanes
//     row 1:  the same
//
// Each becomes a vector of type [1, lanes]. For the passes that follow that is the start of one
// TensorCore vreg, so they treat its arithmetic as any other. An element takes a whole lane however
// narrow it is, where the chip packs two or four.
//
//     split.cc      `tpu-split-subcore-vectors`: the walk, control flow and elementwise operations
//     movement.cc   reshapes, slices, bitcasts and gathers
//     access.cc     loads and stores
//     scans.cc      scans, sorts, and reductions of masks
#pragma once

#include "compiler/common/scalar_builder.h"
#include "isa/shape.h"

namespace tpusim::compiler {

struct Vregs {
  Shape shape;
  /// The vregs, in row-major order.
  SmallVector<Value> parts;
};

class VregBuilder : public ScalarBuilder {
 public:
  VregBuilder(func::FuncOp kernel, int lanes)
      : ScalarBuilder(kernel.getLoc(), kernel.getContext()), lanes(lanes) {}

  /// The vregs that a vector of the kernel has been split into.
  const Vregs& of(Value vector) const { return split_.at(vector); }
  void bind(Value vector, SmallVector<Value> parts);
  /// The single vreg of a vector. It is an error at `user` unless the vector fills exactly one.
  /// Returns null for a null vector.
  Value onlyVregOf(Value vector, Operation* user) const;

  int64_t vregsPerRow(const Shape& shape) const { return ceilDiv(shape.back(), lanes); }
  /// Calls `visit` with the first element of each vreg of a vector, and the lanes that it uses.
  void forEachVreg(const Shape& shape,
                   llvm::function_ref<void(const Index& first, int count)> visit) const;
  /// Which of the vregs has an element.
  size_t vregAt(const Shape& shape, const Index& element) const;

  VectorType vregType(Type type) const {
    return VectorType::get({1, lanes}, mlir::getElementTypeOrSelf(type));
  }
  Value splat(mlir::TypedAttr element);
  Value words(int64_t value) { return splat(getI32IntegerAttr(static_cast<int32_t>(value))); }
  Value allLanes() { return splat(getBoolAttr(true)); }
  /// A constant vreg with `digit(lane)` in each lane. The values must be below 16.
  Value digits(llvm::function_ref<int64_t(int lane)> digit);
  Value laneNumbers() { return digits(std::identity()); }
  Value lanesWhere(llvm::function_ref<bool(int lane)> is_set);
  Value compare(arith::CmpIPredicate predicate, Value left, Value right) {
    return createOrFold<arith::CmpIOp>(predicate, left, right);
  }
  /// Lane i of the result is lane `numbers[i]` of `values`.
  Value permute(Value values, Value numbers);
  /// Broadcasts one lane to all lanes.
  Value spreadLane(Value values, int lane) { return permute(values, words(lane)); }

  /// Where an element of a result comes from.
  struct Source {
    const Vregs* vregs;
    Index element;
  };
  /// Builds a vector of `shape` from elements of other vectors. Each vreg of the result takes one
  /// permutation and one select for each source vreg that it draws on.
  Vregs assemble(const Shape& shape, llvm::function_ref<Source(const Index&)> source_of);
  /// Applies `apply` to each vreg.
  static Vregs map(Vregs vregs, llvm::function_ref<Value(Value)> apply);

  const int lanes;

 private:
  llvm::DenseMap<Value, Vregs> split_;
};

// Each splits `op` and returns true, if it is of the kind named.
bool splitMovement(VregBuilder& builder, Operation* op);
bool splitAccess(VregBuilder& builder, Operation* op);
bool splitScan(VregBuilder& builder, Operation* op);

}  // namespace tpusim::compiler
