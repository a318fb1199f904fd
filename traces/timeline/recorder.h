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
  /// `report` is of an earlier run of the same launch.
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
  struct Explained {
    std::shared_ptr<const sim::BlockTiming> timing;  ///< Held so that its address stays its own.
    IssuedBlock issued;
    bool has_overheads = false;
    std::optional<uint32_t> number;
    /// By `behind_copy`.
    std::array<std::optional<Summary>, 2> summaries;
  };

  struct Core {
    size_t track;
    int64_t waited = 0;
    /// With their starts: the blocks since the last wait, which the next may show to be hidden.
    std::deque<std::pair<std::shared_ptr<Explained>, int64_t>> held;
  };

  /// A queue of a chip, or a link.
  struct Channel {
    size_t track;
    std::string name;
    /// By first byte. Copies are announced as they land, which need not be the order they moved in.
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
  /// By chip, the last few that landed on it.
  std::map<int, std::deque<sim::Transfer>> landed_;
  std::unordered_map<const sim::BlockTiming*, std::shared_ptr<Explained>> explained_;
  size_t explained_bundles_ = 0;
  /// By the instruction that ends a block.
  std::unordered_map<const isa::Instruction*, uint32_t> block_of_;
};

}  // namespace tpusim::traces
