// StableHLO's operations in terms of the few that have kernels. What changes nothing adds no node,
// and integer arithmetic on constants is done here, so that an unrolled loop's index can slice.
#pragma once

#include "compiler/tile/graph.h"

namespace tpusim::tile {

/// One operand of a dot, with its batched and contracted axes.
struct DotSide {
  Id value;
  Shape batched;
  Shape contracted;
};

class GraphBuilder {
 public:
  explicit GraphBuilder(Graph& graph) : graph_(graph) {}

  /// For the nodes that follow.
  void moveTo(int mesh, int fragment, isa::Site site);
  const isa::Site& site() const { return site_; }
  Id add(Node node);

  Id fill(Element element, const Shape& shape, uint32_t word);
  /// An operand of rank 0 is broadcast.
  Id map(const std::string& function, std::vector<Id> operands, Element element,
         const Shape& shape);
  Id broadcast(Id value, Shape axes, const Shape& shape);
  Id reshape(Id value, const Shape& shape);
  /// With `is_last_use`, a dot that `value` comes from may be redone with its operands swapped.
  Id transpose(Id value, const Shape& permutation, bool is_last_use = false);
  Id slice(Id value, const Index& start, const Shape& size);
  Id stridedSlice(Id value, const Index& start, const Shape& size, const Shape& strides);
  Id concat(std::vector<Id> values, int axis);
  Id pad(Id value, Id filler, const Shape& low, const Shape& high, const Shape& interior);
  Id reverse(Id value, int axis);
  /// `value` with `update` in place of the box at `start`.
  Id update(Id value, Id update, const Index& start);
  Id reduce(const std::string& function, Id value, Id init, Shape axes);
  Id dot(DotSide lhs, DotSide rhs, Element element, const std::string& precision);

 private:
  Id like(Id value, Op op, const Shape& shape, const Shape& axes = {});
  Id sliceAlong(Id value, int axis, int64_t start, int64_t size);
  Id padAlong(Id value, Id filler, int axis, int64_t low, int64_t high);
  /// Splits an axis in two, of which the second has `minor` elements; and the reverse.
  Id split(Id value, int axis, int64_t minor);
  Id merge(Id value, int axis);
  /// Transposes the operand, unless its axes have an order that `DotForm` allows. Returns whether
  /// the contracted ones then come first.
  bool arrange(DotSide& side, Shape& result_shape);

  Graph& graph_;
  int mesh_ = 0;
  int fragment_ = kNoFragment;
  isa::Site site_;
};

}  // namespace tpusim::tile
