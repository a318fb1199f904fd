// Shares a graph out among threads that never wait for each other.
//
// Each thread gets some of the stores, and computes everything that they need, even if another
// thread computes it too. In a matmul, for example, two threads may take half of the rows each, and
// both convert all the weights. Only the nodes that read a line which the block also overwrites
// cannot be repeated. They go to the thread that overwrites it, with all that depends on them.
#pragma once

#include "sim/dataflow/graph.h"

namespace tpusim::sim::dataflow {

/// Returns the nodes of each part, in the order in which to compute them. There are at most
/// `threads` parts, and there is just one if more would save little. Areas are left out, and so are
/// the nodes that no store needs.
std::vector<std::vector<uint32_t>> partition(const Graph& graph, int threads);

}  // namespace tpusim::sim::dataflow
