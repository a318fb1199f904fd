// The values of a pipeline's arrays while it runs. Each is kept only until its last reader has
// ended.
#pragma once

#include "compiler/tile/plan.h"
#include "tools/driver/executable.h"

namespace tpusim::pipeline {

class Store {
 public:
  /// Only the arrays that `has_values` marks are ever allocated.
  Store(const tile::Plan& plan, std::vector<bool> has_values,
        const std::vector<driver::Array>& inputs);

  sim::LaunchArrays arraysOf(const tile::Plan::Step& launch, int device);
  void carryOut(const tile::Plan::Step& copies, const tile::Move& move);
  /// Call once all of a step has ended.
  void finish(const tile::Plan::Step& step);

  /// Put together from the devices' parts.
  driver::Array output(size_t number);

 private:
  /// Null if the array has no values.
  std::byte* bytesOf(size_t array, int device);

  const tile::Plan& plan_;
  std::vector<bool> has_values_;
  std::vector<int> readers_;
  /// By array and by device.
  std::vector<std::vector<std::vector<std::byte>>> parts_;
};

}  // namespace tpusim::pipeline
