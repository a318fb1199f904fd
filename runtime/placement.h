// Assigns a chip to each device of each mesh.
#pragma once

#include "compiler/mpmd/config.h"
#include "compiler/plan/sharding.h"
#include "isa/topology.h"

namespace tpusim::runtime {

struct Placement {
  isa::Topology topology;
  /// The chip of each device of each mesh, as `topology` numbers the chips.
  std::vector<std::vector<int>> chips;
};

/// The topology that `text` names or, if it is empty, the smallest usual one. Throws unless it has
/// as many chips as `devices`.
isa::Topology topologyFor(const std::string& text, int devices, const isa::Generation& chip);

/// Device i of the one mesh is chip i. `topology` is as for `topologyFor`.
Placement placeInOrder(const plan::Mesh& mesh, const std::string& topology,
                       const isa::Generation& chip);

/// Places the meshes of an MPMD program. A mesh that the config does not place takes the next free
/// chips of its slice, along a path that snakes through the rows, so each mesh is adjacent to the
/// previous one. If the config places nothing, the meshes are divided evenly among the slices. An
/// empty `topology` selects the smallest usual one.
///
/// Throws if meshes overlap or do not fit.
Placement place(const std::vector<plan::Mesh>& meshes, const mpmd::Config& config,
                const std::string& topology, const isa::Generation& chip);

}  // namespace tpusim::runtime
