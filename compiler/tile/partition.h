// From operations on whole arrays to what each device of a mesh does to its part.
//
// Shardings flow forwards from the inputs and the constraints. A factor of an operation (graph.h)
// is split as in its operands, the larger first, and a kept factor before a summed one. Operands
// that are split otherwise are exchanged. With x split by rows and w by columns over different
// axes:
//
//     x @ w         no exchange; the result is split both ways
//     x.T @ y       the rows are summed over, so each device has a partial result: all-reduce
//
// An operation with no split factor runs whole on every device, and a warning says so.
#pragma once

#include "compiler/tile/graph.h"

namespace tpusim::tile {

/// Which part of an array of the user's each device holds.
struct Port {
  isa::ArrayType type;
  std::vector<Index> origins;
};

struct Partitioned {
  /// Its shapes are those on one device.
  Graph graph;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

Partitioned partition(const Graph& whole);

}  // namespace tpusim::tile
