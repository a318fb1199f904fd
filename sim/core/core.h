// The `core` folder executes a program. A `Core` is one TensorCore, or one subcore of a SparseCore.
// It follows the program's control flow, block by block, and returns to its caller whenever it
// needs something from outside. It knows nothing of SystemC or of threads, and of other cores only
// the shared VMEM of its SparseCore. The parts of the folder:
//
//     scalar_unit.h, vector_unit.h, mxu.h   compute the values of a block
//     hot_blocks.h, work_queue.h            compute the same values faster, on several threads
//     scoreboard.h, clock.h                 count the cycles of a block
//     requests.h, dispatcher.h              what a core asks of other cores, and who does it
//     running_launch.h                      all the cores of one launch
#pragma once

#include <memory>

#include "isa/error.h"
#include "sim/core/context.h"
#include "sim/core/requests.h"
#include "sim/core/vector_unit.h"
#include "sim/memory/copy.h"

namespace tpusim::sim {

/// The data of a copy, as the target core receives it. The sender is stopped until the copy has
/// been applied, so the elements are read in place.
struct Payload {
  const Box& source;
  /// The sender's checker, which knows which of the elements are undefined.
  DataChecker& source_checker;
  uint32_t site;
  InHalves in_halves;
  /// If set, the elements are added to the target's, in this format.
  isa::Format adds = isa::Format::kNone;
};

class Core {
 public:
  /// `sharer` is the core that stores the shared VMEM of its SparseCore, if that is another.
  Core(LaunchContext& context, Position position, const LaunchArrays& arrays, Core* sharer);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() = default;

  /// Runs until the program ends or needs something from the rest of the run, which has reached
  /// cycle `now`. After a request, call it again once that has been carried out.
  Stop run(int64_t now);
  /// Applies a copy to `target`, which is in this core's memory.
  void receive(const Payload& payload, const Box& target);

  /// Adds the chip, the core and the grid step to an error. If the error has no line, it gets that
  /// of the current instruction.
  Error located(const Error& error) const;

  const Position& position() const { return state_.position; }
  int64_t now() const { return clock_.now(); }
  bool hasFinished() const { return has_finished_; }
  CoreState& state() { return state_; }
  DataChecker& checker() { return checker_; }
  const LaunchArrays& arrays() const { return arrays_; }
  /// The launch's worker threads, for use by a large copy.
  InHalves helpers();

 private:
  void runBlock();
  /// Returns false, and does nothing, unless the block can run in its compiled form.
  bool executeCompiled(std::span<const DecodedInstruction> block);
  void executeInspected(std::span<const DecodedInstruction> block, Inspector& inspector);
  void execute(const DecodedInstruction& decoded);
  void showRaceChecker(const DecodedInstruction& decoded);
  /// The same for elements along the last axis of a box in a subcore's VMEM.
  void showRaceChecker(const isa::Instruction& instruction, uint32_t buffer, const Box& box,
                       const Index& first, int count);
  void checkLoad(const DecodedInstruction& decoded);
  /// Shows a new tracker of undefined data the instructions of the block before this one.
  void catchUp(const DecodedInstruction& decoded);
  void accessLanes(const DecodedInstruction& decoded);
  /// Executes the instruction that ends a block, and goes to the next block unless it has to wait.
  std::optional<Stop> leaveBlock(const isa::Instruction& last, int64_t now);
  /// Returns false if the semaphore does not hold enough yet.
  bool wait(const isa::Instruction& instruction, int64_t now);

  std::optional<int> namedChip(isa::Operand device);
  CopyRequest copyRequestOf(const isa::Instruction& instruction);
  StreamRows rowsOf(const isa::Instruction& instruction, const isa::StreamOperands& stream);
  SignalRequest signalRequestOf(const isa::Instruction& instruction);
  FetchAndAddRequest fetchAndAddRequestOf(const isa::Instruction& instruction);
  /// The number of the core that the operands name, or this core's own number if they are absent.
  int peerAt(isa::Operand device, isa::Operand core);

  LaunchContext& context_;
  LaunchArrays arrays_;
  Core& sharer_;
  CoreState state_;
  OutOfBoundsLoads out_of_bounds_loads_;
  std::unique_ptr<VectorUnit> vectors_;
  DataChecker checker_;
  Clock clock_;
  /// Whether it has run the block, and stands at the instruction that ends it.
  bool is_waiting_ = false;
  bool has_finished_ = false;
};

}  // namespace tpusim::sim
