// From an imported module to the graph that compiler/tile works on.
#pragma once

#include "compiler/mpmd/ir.h"
#include "compiler/tile/graph.h"

namespace tpusim::mpmd {

/// `main` must hold only fragments and transfers. Throws an `Error` for what has no kernel.
tile::Graph readGraph(FuncOp main);

/// The innermost source line of a location.
isa::Site siteOf(Location location);

}  // namespace tpusim::mpmd
