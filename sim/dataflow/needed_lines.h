#pragma once

#include "sim/dataflow/graph.h"

namespace tpusim::sim::dataflow {

/// Sets `Node::needed`, working backwards from the stores. A vector of few rows fills only some
/// sublanes of its vregs, and elementwise work on the others has no effect:
///
///     a = gather x          a needs line 0
///     b = add a, a          b needs line 0
///     store line 0 of b
void findNeededLines(Graph& graph, int sublanes);

}  // namespace tpusim::sim::dataflow
