// Which chip each device of each mesh is.
#pragma once

#include "compiler/mpmd/config.h"
#include "compiler/plan/sharding.h"
#include "isa/topology.h"

namespace tpusim::runtime {

struct Placement {
  isa::Topology topology;
  /// By mesh and by device, as `topology` numbers them.
  std::vector<std::vector<int>> chips;
};

/// The topology that `text` names or, if it is empty, the smallest usual one. Throws unless it has
/// as many chips as `devices`.
isa::Topology topologyFor(const std::string& text, int devices, const isa::Generation& chip);

/// Device i of the one mesh is chip i. `topology` is as for `topologyFor`.
Placement placeInOrder(const plan::Mesh& mesh, const std::string& topology,
                       const isa::Generation& chip);

/// A mesh that the config does not place takes the next free chips of its slice, along a path that
/// turns at the end of each row, so that one mesh is next to the one before. Without any placement,
/// the meshes are shared evenly among the slices. An empty `topology` is the smallest usual one.
///
/// Throws if meshes overlap or do not fit.
Placement place(const std::vector<plan::Mesh>& meshes, const mpmd::Config& config,
                const std::string& topology, const isa::Generation& chip);

}  // namespace tpusim::runtime
