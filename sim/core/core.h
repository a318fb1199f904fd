// One TensorCore: follows the program's control flow, giving each block to the units for its values
// and to the clock for its time. What it sends, to itself or to other cores, is in sending.cc.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "sim/backlog.h"
#include "sim/checks/data_checker.h"
#include "sim/checks/races.h"
#include "sim/core/clock.h"
#include "sim/core/scalar_unit.h"
#include "sim/core/vector_unit.h"
#include "sim/launch.h"

namespace tpusim::sim {

class Core;

/// What a launch gets from its run.
struct Surroundings {
  const isa::Generation& chip;
  const isa::Topology& topology;
  const LaunchOptions& options;
  Listener& listener;
  TimingCache& timings;
  Backlog& backlog;
  std::function<void(Message)> send;
  int64_t start;
};

/// An instruction to execute, and what to show the race checker first, if anything.
struct Step {
  const isa::Instruction* instruction;
  const std::vector<Stretch>* footprint;
  bool may_borrow = false;  ///< See borrowing.h.
  bool is_scalar_side = isa::isScalarSide(instruction->opcode);
};

/// What the cores of a launch share.
struct Commons : Surroundings {
  const isa::Program& program;
  int devices = 0;
  bool with_values = false;
  /// Device by device.
  std::vector<std::unique_ptr<Core>> cores;
  std::optional<RaceChecker> races;
  std::optional<DataContext> data;
  /// By block, the instructions that this launch executes, less the one that ends the block.
  std::vector<std::vector<Step>> executed;
  std::deque<std::vector<Stretch>> footprints;
  /// One for each code and location.
  std::vector<Warning> warnings;
  /// Raises that are under way, of semaphores that end with the launch.
  int64_t raises_due = 0;
  size_t work_since_poll = 0;

  void warn(Warning warning);
};

class Core {
 public:
  /// `number` is its position in `commons.cores`, and `device` its logical id.
  Core(Commons& commons, int number, CoreId id, int device, const LaunchArrays& arrays);

  CoreId id() const { return id_; }
  int64_t now() const { return clock_.now(); }
  bool hasFinished() const { return block_ == program_.blocks.size(); }
  std::vector<Storage>& memory() { return memory_; }

  /// Runs until the program ends or needs something from the rest of the run, which has reached
  /// cycle `now`. Call it again whenever one of its semaphores rises, and in the cycle that it
  /// returns, if any.
  std::optional<int64_t> run(int64_t now);
  /// Call once every core has finished, and all that they sent has landed. Faults on a semaphore
  /// that is left raised.
  void finish();

  /// Of a core that stands at a wait: that instruction, and what it lacks, in words.
  const isa::Instruction& current() const { return *current_; }
  std::string describeWait();
  /// Such as "at k.py:3, in kernel 'k' on chip 0, core 0".
  std::string where() const { return placeOf(current_); }

 private:
  void runBlock();
  void execute(const Step& step);
  void showRaceChecker(const Step& step);
  void checkLoad(const Step& step);
  /// Returns false if the semaphore does not hold enough yet.
  bool wait(const isa::Instruction& instruction, int64_t now);
  /// Returns false if the core has to stay at the end of this block for now.
  bool leaveBlock(const isa::Instruction& last, int64_t now);
  std::string placeOf(const isa::Instruction* instruction) const;
  void checkSemaphores(Storage& storage);

  void startDma(const isa::Instruction& instruction);
  void signal(const isa::Instruction& instruction);
  /// Itself if the operands are absent.
  Core& peerAt(isa::Operand device, isa::Operand core);
  /// It may be out of bounds.
  HeldBox boxIn(const Core& core, const isa::BoxOperands& operands) const;
  /// Tells the data checker of the operands that decide what a copy does.
  void checkSteering(const isa::DmaOperands& dma, bool is_empty);
  /// Faults if a copy is out of bounds, or else cuts its ends to the elements that exist.
  void fitToBuffers(HeldBox& source, HeldBox& target);
  /// One of `owner`'s semaphores, at an index from this core's registers.
  std::pair<Flag, int64_t*> flagOf(Core& owner, isa::Operand buffer, isa::Operand index,
                                   int64_t amount);
  void send(const Core& receiver, Message message);
  void checkRoute(const Core& receiver, const Box& target);
  /// The pipeline's copy of an array that is `in_vmem`.
  void copyInPlace(const Box& source, const Box& target, const isa::DmaOperands& dma);
  void moveData(const Box& source, const Box& target, uint32_t site);
  void trackCopy(const HeldBox& source, const HeldBox& target);

  Commons& commons_;
  const isa::Program& program_;
  int number_;
  CoreId id_;
  LaunchArrays arrays_;
  /// A chip's HBM is in that of its first core.
  std::vector<Storage> memory_;
  StrayLoads stray_loads_;
  ScalarUnit scalars_;
  std::unique_ptr<VectorUnit> vectors_;
  DataChecker data_;
  Clock clock_;

  /// Those of `copyInPlace` that give results: the source, the target and the site.
  std::vector<std::tuple<Box, Box, uint32_t>> deferred_;
  uint32_t block_ = 0;
  bool at_block_end_ = false;
  const isa::Instruction* current_ = nullptr;
};

}  // namespace tpusim::sim
