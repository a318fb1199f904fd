#pragma once

#include <map>
#include <vector>

#include "isa/generation.h"
#include "sim/events.h"
#include "traces/report.h"

namespace tpusim::traces {

/// Listens to one launch and adds it up.
class ReportBuilder : public sim::Listener {
 public:
  ReportBuilder(const isa::Program& program, const isa::Generation& chip);

  void blockRan(const sim::BlockTiming& timing, int64_t runs) override;
  void waited(uint32_t block, int64_t start, int64_t cycles) override;
  void transferEnded(const sim::Transfer& transfer, int64_t end) override;
  void warned(const Warning& warning) override { report_.warnings.push_back(warning); }
  void hbmWasBusy(int64_t start, int64_t cycles) override;

  Report finish();

 private:
  void charge(const isa::Block& block, const isa::Instruction& owner, int64_t cycles);
  void countInstructions();
  void listBuffers();
  void listLines();

  const isa::Program& program_;
  const isa::Generation& chip_;
  Report report_;
  std::vector<int64_t> runs_by_block_;
  std::vector<int64_t> cycles_by_site_;
  int64_t pipeline_cycles_ = 0;
  /// By site. Only the counts are filled in.
  std::map<uint32_t, Rewrite> rewrites_;
};

}  // namespace tpusim::traces
