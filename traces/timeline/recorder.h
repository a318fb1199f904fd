#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "sim/events.h"
#include "traces/report.h"
#include "traces/timeline/writer.h"

namespace tpusim::traces {

/// Listens to one launch and makes its timeline. Its memory is bounded by the size of the program
/// and of the slice, and by `Limits`, however long the launch is.
class Recorder : public sim::Listener {
 public:
  /// `report` comes from an earlier run of the same launch, and tells the recorder how long this
  /// one will be.
  Recorder(const isa::Program& program, const isa::Generation& chip, const Report& report,
           const Limits& limits = {});

  bool followsBlocks() const override { return true; }
  void coreStarted(sim::CoreId core, int64_t cycle) override;
  void blockIssued(sim::CoreId core, const std::shared_ptr<const sim::BlockTiming>& timing,
                   int64_t start) override;
  void waited(sim::CoreId core, uint32_t block, int64_t start, int64_t cycles) override;
  void transferEnded(const sim::Transfer& transfer) override;

  Timeline finish();

 private:
  /// A block's timing with its stalls put into words, which is worked out once and reused.
  struct Explained {
    /// Keeps the timing alive, because its address is the key of `explained_`.
    std::shared_ptr<const sim::BlockTiming> timing;
    IssuedBlock issued;
    bool has_overheads = false;
    std::optional<uint32_t> number;
    /// The totals of one run, indexed by `BlockRun::behind_copy`.
    std::array<std::optional<Summary>, 2> summaries;
  };

  struct Core {
    size_t track;
    int64_t waited = 0;
    /// The blocks since the last wait, with their start cycles. They are held back because the next
    /// wait may show that a copy was hiding them.
    std::deque<std::pair<std::shared_ptr<Explained>, int64_t>> held;
  };

  /// A DMA queue of a chip, or a link.
  struct Channel {
    size_t track;
    std::string name;
    /// Copies not yet written, by the cycle of their first byte. The simulator announces copies as
    /// they land, which may differ from the order in which they moved.
    std::multimap<int64_t, Node> held;
  };
  /// The chip, the path, and for a link its ends.
  using ChannelKey = std::tuple<int, sim::Path, isa::Link>;

  std::shared_ptr<Explained> explained(const std::shared_ptr<const sim::BlockTiming>& timing);
  const sim::Transfer* copyThatEnds(sim::CoreId core, const isa::Instruction& wait, int64_t cycle);
  Origin originOf(const isa::Instruction& last) const;
  void hold(const ChannelKey& key, const sim::Transfer& transfer);
  void releaseBlock(Core& core, bool behind_copy);
  void releaseCopy(Channel& channel);
  void write(size_t track, int64_t start, Node node);

  Timeline timeline_;
  TrackWriter writer_;
  Numbering<std::string> phrases_;
  std::map<sim::CoreId, Core> cores_;
  std::map<ChannelKey, Channel> channels_;
  /// For each chip, the last few copies that landed on it.
  std::map<int, std::deque<sim::Transfer>> landed_;
  std::unordered_map<const sim::BlockTiming*, std::shared_ptr<Explained>> explained_;
  size_t explained_bundles_ = 0;
  /// The number of each block, by the instruction that ends it.
  std::unordered_map<const isa::Instruction*, uint32_t> block_of_;
};

}  // namespace tpusim::traces
