// Which chip each device of each mesh is.
#pragma once

#include "compiler/mpmd/config.h"
#include "compiler/tile/sharding.h"
#include "isa/topology.h"

namespace tpusim::pipeline {

struct Placement {
  isa::Topology topology;
  /// By mesh and by device, as `topology` numbers them.
  std::vector<std::vector<int>> chips;
};

/// A mesh that the config does not place takes the next free chips of its slice, along a path that
/// turns at the end of each row, so that one mesh is next to the one before. Without any placement,
/// the meshes are shared evenly among the slices. An empty `topology` is the smallest usual one.
///
/// Throws if meshes overlap or do not fit.
Placement place(const std::vector<tile::Mesh>& meshes, const mpmd::Config& config,
                const std::string& topology, const isa::Generation& chip);

}  // namespace tpusim::pipeline
