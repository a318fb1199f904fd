// Decides when a block runs in its compiled form (sim/dataflow/), and runs it.
//
// A block is compiled only after it has been interpreted a few times, so the faults that do not
// depend on data have been ruled out. The compiled form checks nothing, so before each run we make
// sure that the interpreter would have found nothing either:
//
//   - every access is in bounds, and those with different base registers do not overlap, and
//   - everything that the block reads is defined.
//
// If either fails, this run of the block is interpreted. The race checker and the clock see the
// block in the same way in both cases.
#pragma once

#include "sim/checks/data_checker.h"
#include "sim/core/vector_unit.h"
#include "sim/dataflow/block_cache.h"
#include "sim/dataflow/compiled_block.h"

namespace tpusim::sim {

/// The cores of a launch share one, and use it one at a time.
class HotBlocks {
 public:
  struct CoreParts {
    CoreState& state;
    VectorUnit& vectors;
    DataChecker& checker;
    const OutOfBoundsLoads& out_of_bounds;
  };

  /// `cache` may be null.
  HotBlocks(const isa::Program& program, WorkQueue& work, BlockCache* cache);
  /// Call when the launch has ended without a fault.
  void finish();

  /// Whether the block that the core is about to start can run compiled. If so, the caller must
  /// execute its scalar instructions, and then call `runVectorSide`. The core is left unchanged.
  bool prepare(const CoreParts& core);
  void runVectorSide(const CoreParts& core);

 private:
  std::unique_ptr<dataflow::CompiledBlock> compile(const isa::Block& block);
  /// Fills `scalars_` by running the scalar side and undoing it. Returns false if that side reads
  /// anything undefined or out of bounds.
  bool rehearseScalarSide(const dataflow::Graph& graph, const CoreParts& core);
  bool areAccessesSafe(const dataflow::Graph& graph, const CoreParts& core) const;
  int64_t baseOf(const dataflow::MemoryArea& area) const;

  const isa::Program& program_;
  WorkQueue& work_;
  BlockCache* cache_;
  BlockCache::Key key_;
  std::vector<BlockCache::Block> blocks_;
  std::optional<dataflow::Liveness> liveness_;
  /// The scalars that the prepared block's vector side uses, and the addresses of its areas.
  std::vector<uint32_t> scalars_;
  std::vector<uint32_t*> areas_;
  /// One for each thread. All the blocks use them.
  std::vector<dataflow::Workspace> workspaces_;
};

}  // namespace tpusim::sim
