// Which operations share a kernel.
//
// Constants, iotas and broadcasts are redone in each elementwise kernel that needs them. An
// elementwise operation joins the first kernel that uses it, and is stored as one more result if
// others use it too. A reduction takes in the operations that only it uses. So a layer norm is
//
//     reduce(x)    reduce((x - mean)^2)    scale = rsqrt(var + eps)    (x - mean) * scale * gain
#pragma once

#include "compiler/tile/graph.h"

namespace tpusim::tile {

struct Fusion {
  /// By node: the last node of the kernel that computes it.
  std::vector<Id> roots;
  /// By node: whether it is an array in HBM.
  std::vector<bool> is_stored;
};

Fusion fuse(const Graph& graph);

/// Whether an elementwise kernel or a reduction in `fragment` makes `node` for itself.
bool isRedoneIn(const Node& node, int fragment);

}  // namespace tpusim::tile
