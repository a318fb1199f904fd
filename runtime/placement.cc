#include "runtime/placement.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "isa/generation.h"

namespace tpusim::runtime {
namespace {

/// The placement that the config asks for, for each mesh.
std::vector<mpmd::Placement> requestsOf(const std::vector<plan::Mesh>& meshes,
                                        const mpmd::Config& config) {
  std::vector<mpmd::Placement> requests(meshes.size());
  for (const mpmd::Placement& request : config.placements) {
    const auto mesh = std::ranges::find(meshes, request.mesh, &plan::Mesh::name);
    if (mesh == meshes.end())
      badInput("{}: placement.{} is not a mesh of the program", config.name, request.mesh);
    if (!request.chips.empty() && std::ssize(request.chips) != mesh->devices()) {
      badInput("{}: placement.{} lists {} chips, and the mesh has {} devices", config.name,
               request.mesh, request.chips.size(), mesh->devices());
    }
    requests[mesh - meshes.begin()] = request;
  }
  return requests;
}

isa::Topology smallestFor(const std::vector<plan::Mesh>& meshes,
                          const std::vector<mpmd::Placement>& requests,
                          const isa::Generation& chip) {
  std::map<int, int64_t> used;
  int64_t most = 1;
  for (size_t mesh = 0; mesh < meshes.size(); ++mesh) {
    most = std::max(most, used[requests[mesh].slice] += product(meshes[mesh].shape));
    for (const int number : requests[mesh].chips) most = std::max<int64_t>(most, number + 1);
  }
  return isa::Topology::fitting(std::min<int64_t>(most, INT32_MAX), chip, used.rbegin()->first + 1);
}

/// The chip at a step of a path that snakes through the slice, so that each chip is adjacent to the
/// previous one.
int alongPath(int step, const Shape& shape) {
  Index index = unflatten(step, shape);
  int64_t row = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_reversed = row % 2 == 1;
    row = row * shape[axis] + index[axis];
    if (is_reversed) index[axis] = shape[axis] - 1 - index[axis];
  }
  return flatten(index, shape);
}

}  // namespace

isa::Topology topologyFor(const std::string& text, int devices, const isa::Generation& chip) {
  if (text.empty()) return isa::Topology::fitting(devices, chip);
  isa::Topology topology = isa::Topology::parse(text, chip);
  if (devices > topology.chips() && devices <= topology.chips() * chip.devices_per_chip) {
    // A topology's name counts physical chips. The devices of one chip become neighbours along the
    // last axis.
    Shape shape = topology.shape();
    shape.back() *= chip.devices_per_chip;
    return isa::Topology::parse(fmt::format("{}:{}", fmt::join(shape, "x"), topology.slices()),
                                chip);
  }
  if (devices > topology.chips()) {
    badInput(
        "there are more devices than chips: the mesh needs {} chips, as device i is chip i, and "
        "the topology {} has {}",
        devices, text, topology.chips());
  }
  return topology;
}

Placement placeInOrder(const plan::Mesh& mesh, const std::string& topology,
                       const isa::Generation& chip) {
  Placement placement{topologyFor(topology, mesh.devices(), chip)};
  std::vector<int>& chips = placement.chips.emplace_back(mesh.devices());
  std::iota(chips.begin(), chips.end(), 0);
  return placement;
}

Placement place(const std::vector<plan::Mesh>& meshes, const mpmd::Config& config,
                const std::string& topology, const isa::Generation& chip) {
  std::vector<mpmd::Placement> requests = requestsOf(meshes, config);
  Placement placement{
      topology.empty() ? smallestFor(meshes, requests, chip) : isa::Topology::parse(topology, chip),
      std::vector<std::vector<int>>(meshes.size())};
  const isa::Topology& slices = placement.topology;
  const auto doesNotFit = [&](size_t mesh, const std::string& why) {
    badInput(
        "{}: the mesh \"{}\" does not fit the topology {}: {}. Choose a larger topology, or place "
        "the mesh "
        "elsewhere",
        config.name, meshes[mesh].name, slices.str(), why);
  };
  std::map<int, size_t> owners;
  for (size_t mesh = 0; mesh < meshes.size(); ++mesh) {
    mpmd::Placement& request = requests[mesh];
    if (config.placements.empty())
      request.slice = mesh * std::min<size_t>(slices.slices(), meshes.size()) / meshes.size();
    if (request.slice >= slices.slices())
      doesNotFit(mesh, fmt::format("there is no slice {}", request.slice));
    for (const int number : request.chips) {
      if (number >= slices.chipsPerSlice())
        doesNotFit(mesh, fmt::format("a slice has no chip {}", number));
      const auto [owner, is_free] =
          owners.try_emplace(request.slice * slices.chipsPerSlice() + number, mesh);
      if (!is_free) {
        badInput(
            "{}: the meshes \"{}\" and \"{}\" overlap on chip {} of slice {}. Give each device a "
            "chip of its own",
            config.name, meshes[owner->second].name, meshes[mesh].name, number, request.slice);
      }
      placement.chips[mesh].push_back(owner->first);
    }
  }
  for (size_t mesh = 0; mesh < meshes.size(); ++mesh) {
    std::vector<int>& chips = placement.chips[mesh];
    if (!chips.empty()) continue;
    const int64_t needed = product(meshes[mesh].shape);
    for (int step = 0; step < slices.chipsPerSlice() && std::ssize(chips) < needed; ++step) {
      const int number =
          requests[mesh].slice * slices.chipsPerSlice() + alongPath(step, slices.shape());
      if (owners.try_emplace(number, mesh).second) chips.push_back(number);
    }
    if (std::ssize(chips) < needed)
      doesNotFit(mesh, fmt::format("it needs {} chips, and slice {} has {} left", needed,
                                   requests[mesh].slice, chips.size()));
    // With sorted chips, the devices of two equal meshes are at matching positions.
    std::ranges::sort(chips);
  }
  return placement;
}

}  // namespace tpusim::runtime
