// Keeps the compiled blocks of one program from one launch to the next.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "sim/launch.h"

namespace tpusim::sim {

namespace dataflow {
class CompiledBlock;
}  // namespace dataflow

/// The program and its generation must outlive it. Launches on several threads may share one.
class BlockCache {
 public:
  struct Block {
    int64_t runs = 0;
    /// How many runs to interpret. It is decided after the first, and stays empty for a block that
    /// is not worth compiling.
    std::optional<int64_t> compiled_after;
    std::shared_ptr<const dataflow::CompiledBlock> compiled;
  };
  /// The options that a compiled block depends on: the numerics, and the number of threads.
  using Key = std::pair<MxuNumerics, int>;

  /// Empty if no launch with these options has finished.
  std::vector<Block> find(Key key) {
    const std::scoped_lock lock(mutex_);
    return blocks_[key];
  }
  /// Only a launch that ended without a fault may keep its blocks.
  void keep(Key key, std::vector<Block> blocks) {
    const std::scoped_lock lock(mutex_);
    blocks_[key] = std::move(blocks);
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::vector<Block>> blocks_;
};

}  // namespace tpusim::sim
