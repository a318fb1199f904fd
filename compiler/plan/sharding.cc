#include "compiler/plan/sharding.h"

#include <algorithm>
#include <map>

namespace tpusim::plan {

int64_t partsOf(const Mesh& mesh, const std::vector<int>& axes) {
  int64_t parts = 1;
  for (const int axis : axes) parts *= mesh.shape[axis];
  return parts;
}

int64_t partAt(const Mesh& mesh, const std::vector<int>& axes, int device) {
  const Index position = unflatten(device, mesh.shape);
  int64_t part = 0;
  for (const int axis : axes) part = part * mesh.shape[axis] + position[axis];
  return part;
}

Shape ShardedArray::localShape() const {
  Shape local = shape;
  for (size_t axis = 0; axis < local.size(); ++axis) local[axis] /= partsOf(mesh, sharding[axis]);
  return local;
}

Index ShardedArray::originAt(int device) const {
  Index origin = localShape();
  for (size_t axis = 0; axis < origin.size(); ++axis)
    origin[axis] *= partAt(mesh, sharding[axis], device);
  return origin;
}

std::vector<Move> movesBetween(const ShardedArray& from, const ShardedArray& to) {
  std::map<Index, std::vector<int>> holders;
  for (int device = 0; device < from.mesh.devices(); ++device)
    holders[from.originAt(device)].push_back(device);
  const Shape held = from.localShape();
  const Shape wanted = to.localShape();
  std::vector<Move> moves;
  for (int target = 0; target < to.mesh.devices(); ++target) {
    const Index origin = to.originAt(target);
    for (const auto& [start, devices] : holders) {
      const auto distance = [&](int device) {
        return std::abs(device - target % from.mesh.devices());
      };
      Move move{std::ranges::min(devices, {}, distance), target};
      for (size_t axis = 0; axis < held.size(); ++axis) {
        const int64_t low = std::max(start[axis], origin[axis]);
        const int64_t high = std::min(start[axis] + held[axis], origin[axis] + wanted[axis]);
        move.from.push_back(low - start[axis]);
        move.to.push_back(low - origin[axis]);
        move.size.push_back(std::max<int64_t>(high - low, 0));
      }
      if (product(move.size) > 0) moves.push_back(std::move(move));
    }
  }
  return moves;
}

}  // namespace tpusim::plan
