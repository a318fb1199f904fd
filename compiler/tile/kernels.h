// The Mosaic kernel for each kind of node.
#pragma once

#include "compiler/tile/fusion.h"
#include "isa/generation.h"

namespace tpusim::tile {

struct KernelSource {
  std::string name;
  /// A module that the kernel compiler reads.
  std::string text;
  /// Stored nodes.
  std::vector<Id> operands;
  std::vector<Id> results;
};

/// For a map, a reduce, or a stored fill, iota or broadcast, with all that is fused into it; or for
/// a reshape, which it copies.
KernelSource loopKernel(const Graph& graph, const Fusion& fusion, Id root,
                        const isa::Generation& chip);
KernelSource dotKernel(const Graph& graph, Id id, const isa::Generation& chip);
/// For a transpose, a slice or a concat.
KernelSource movementKernel(const Graph& graph, Id id, const isa::Generation& chip);

}  // namespace tpusim::tile
