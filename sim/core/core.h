// One TensorCore: follows the program's control flow, giving each block to the units for its values
// and to the clock for its time.
#pragma once

#include <optional>
#include <vector>

#include "sim/checks/races.h"
#include "sim/checks/undefined.h"
#include "sim/core/clock.h"
#include "sim/core/scalar_unit.h"
#include "sim/core/vector_unit.h"
#include "sim/fabric/dma_request.h"
#include "sim/launch.h"

namespace tpusim::sim {

class Core {
 public:
  Core(const isa::Program& program, const isa::Generation& chip, const LaunchArrays& arrays,
       const LaunchOptions& options, Listener& listener, DmaPort start_dma);

  /// Runs until the program ends or needs something from the rest of the chip, which has reached
  /// cycle `now`. Call it again whenever a copy lands, and in the cycle that it returns, if any.
  std::optional<int64_t> run(int64_t now);
  void complete(const DmaRequest& request) { *request.semaphore += request.transfer.bytes; }
  /// Returns the launch's cycles. Call it once nothing else can happen.
  int64_t finish();

 private:
  void runBlock();
  void execute(const isa::Instruction& instruction);
  bool mayRace(const isa::Instruction& instruction) const;
  void trackCopy(const Box& source, const Box& target);
  /// Returns false if the core has to stay at the end of this block for now.
  bool leaveBlock(const isa::Instruction& last, int64_t now);
  void startDma(const isa::Instruction& instruction);
  std::string where() const;

  const isa::Program& program_;
  const LaunchArrays& arrays_;
  const LaunchOptions& options_;
  Listener& listener_;
  DmaPort start_dma_;
  std::vector<Storage> memory_;
  ScalarUnit scalars_;
  std::optional<VectorUnit> vectors_;
  std::optional<RaceChecker> races_;
  std::optional<UndefinedTracker> undefined_;
  Clock clock_;
  /// By block, the instructions that this launch executes, less the one that ends the block.
  std::vector<std::vector<const isa::Instruction*>> executed_;

  uint32_t block_ = 0;
  bool at_block_end_ = false;
  const isa::Instruction* current_ = nullptr;
  boost::unordered_flat_map<const int64_t*, const isa::Instruction*> last_raised_at_;
  size_t work_since_poll_ = 0;
};

}  // namespace tpusim::sim
