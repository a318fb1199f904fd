// The contents of the chips' HBM while a plan runs: each device's part of each array.
//
// Only the arrays that the run needs are ever allocated, and each is freed once its last reader has
// ended. Passing an array into or out of a block shares it. One that is shared never changes.
#pragma once

#include <memory>

#include "runtime/array.h"
#include "runtime/demand.h"
#include "sim/launch.h"

namespace tpusim::runtime {

class Hbm {
 public:
  /// One device's part.
  struct Shard {
    /// Points to `own`, or for an input that is not split, into the caller's array.
    const std::byte* data = nullptr;
    std::vector<std::byte> own;
    /// If they are tracked: for each element, the store that gave it, as an index into `sites`.
    std::vector<uint32_t> origins;
  };
  /// The shards of one array, one for each device of its mesh.
  struct Contents {
    std::vector<Shard> shards;
    const std::vector<isa::Site>* sites = nullptr;
  };
  /// The contents of several arrays. An entry is null if the run does not compute that array.
  using Values = std::vector<std::shared_ptr<Contents>>;

  Hbm(const plan::Plan& plan, const Demand& demand, bool tracks_origins);

  /// Splits the user's arrays into shards. The arrays must outlive this object. Throws if the run
  /// needs an array that has no bytes.
  Values scatter(const std::vector<Array>& inputs) const;
  /// Puts the results of the plan's main block together from the devices' parts.
  std::vector<Output> gather(Values results) const;

  void enter(const plan::Block& block, Values arguments);
  /// Ends a block, and returns its results.
  Values leave(const plan::Block& block) { return take(block.results); }
  /// Reads arrays. After an array's last reader has taken it, this object no longer holds it.
  Values take(std::span<const plan::ArrayId> arrays);
  void put(std::span<const plan::ArrayId> arrays, Values values);

  /// Allocates the launch's results, if it computes them.
  sim::LaunchArrays arraysOf(const plan::Step& launch, int device);
  /// Call once the launch of `program` has ended.
  void finishLaunch(const plan::Step& launch, const isa::Program& program,
                    const sim::Handles& handles);
  void exchange(const plan::Step& step);

 private:
  Contents& allocate(plan::ArrayId array);
  void shareOverwritten(const plan::Step& launch);
  void finish(const plan::Step& step);
  Output gather(size_t output, std::shared_ptr<Contents> contents) const;

  const plan::Plan& plan_;
  const Demand& demand_;
  bool tracks_origins_;
  /// Both are indexed by array: its contents, and how many readers it has left.
  Values values_;
  std::vector<int> readers_;
};

}  // namespace tpusim::runtime
