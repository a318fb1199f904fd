#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <map>
#include <vector>

#include "isa/generation.h"
#include "sim/events.h"
#include "traces/report.h"

namespace tpusim::traces {

/// Listens to the events of one launch, and adds them up into its `Report`.
class ReportBuilder : public sim::Listener {
 public:
  ReportBuilder(const isa::Program& program, const isa::Generation& chip,
                const isa::Topology& topology);

  void coreStarted(sim::CoreId core, int64_t cycle) override;
  void gridRan(const Index& extents) override;
  void coreFinished(sim::CoreId core, int64_t cycle) override;
  void blockRan(sim::CoreId core, const sim::BlockTiming& timing, int64_t runs) override;
  void waited(sim::CoreId core, uint32_t number, int64_t start, int64_t cycles) override;
  void transferEnded(const sim::Transfer& transfer) override;
  void warned(const Warning& warning) override { report_.warnings.push_back(warning); }
  void hbmWasBusy(int chip, int64_t start, int64_t cycles) override;

  Report finish();

 private:
  /// A site that the report lists by itself: a compat rewrite, or a movement of data.
  using ListedSite = std::pair<isa::Cause, uint32_t>;
  struct CoreTally {
    sim::CoreId id;
    int64_t cycles = 0;
    int64_t body_cycles = 0;
    int64_t pipeline_cycles = 0;
    EnumArray<StallReason, int64_t> stalls{};
    std::vector<int64_t> runs_by_block;
    std::vector<int64_t> cycles_by_site;
    std::map<ListedSite, int64_t> listed_cycles;
  };
  struct ChipTally {
    ChipUse use{};
    double hbm_cycles = 0;
  };

  int keyOf(sim::CoreId core) const { return core.chip * program_.cores + core.core; }
  std::optional<ListedSite> listingOf(const isa::Instruction& instruction) const;
  void charge(CoreTally& core, const isa::Block& block, const isa::Instruction& owner,
              int64_t cycles) const;
  void countInstructions();
  void listBuffers();
  void listLines();
  void listChipsAndLinks();

  const isa::Program& program_;
  const isa::Generation& chip_;
  Report report_;
  /// The totals of the cores that are still running, by `keyOf`.
  boost::unordered_flat_map<int, CoreTally> running_;
  /// The totals of the slowest core that has finished so far.
  CoreTally slowest_;
  std::vector<int64_t> all_runs_by_block_;
  /// Both are indexed by site. `instructions_by_site_` has one more entry, for the grid's pipeline.
  std::vector<bool> is_movement_;
  std::vector<int64_t> instructions_by_site_;
  boost::unordered_flat_map<int, ChipTally> chips_;
  boost::unordered_flat_map<std::pair<int, int>, int64_t> bytes_by_link_;
};

}  // namespace tpusim::traces
