// The functional model of one MXU. Weights are pushed into a staging register and latched into the
// array. Each multiply then streams one vreg of the left operand through them, and its results are
// popped later.
#pragma once

#include <hwy/aligned_allocator.h>

#include <array>
#include <optional>

#include "isa/timing.h"
#include "sim/core/work_queue.h"

namespace tpusim::sim {

class Mxu {
 public:
  Mxu(VregPool& pool, WorkQueue& queue);

  void push(const isa::Instruction& instruction, MxuOperand vregs);
  void latch(const isa::Instruction& instruction);
  /// Multiplies one vreg of rows by the latched weights, and queues the results in row-major order.
  /// If `accumulator` is given, the results are added to the accumulators from that one on instead.
  /// `is_steady` promises that the operand will not change until the results are popped, which
  /// saves a copy.
  void multiply(isa::Format format, MxuOperand vregs, std::optional<int> accumulator,
                bool is_steady);
  Vreg pop();
  Vreg takeSum(int accumulator);

 private:
  struct Weights {
    hwy::AlignedFreeUniquePtr<float[]> values;
    WeightsShape shape;
    // The tickets, in the `WorkQueue`, of the last job that wrote these weights and the last that
    // reads them.
    uint64_t last_push = 0;
    uint64_t last_use = 0;
  };
  /// A vreg that is filled once its ticket has been awaited.
  struct Result {
    Vreg vreg;
    uint64_t ticket;
    int accumulator;
    isa::Format format;
  };

  const isa::Generation& chip() const { return queue_->arithmetic().chip(); }
  /// Adds the oldest of `unsummed_` to its accumulator.
  void sumOne();

  VregPool* pool_;
  WorkQueue* queue_;
  std::array<Weights, isa::kStagingRegisters> staged_;
  Weights current_;
  /// Null where nothing has been added yet.
  std::vector<Vreg> sums_;
  std::deque<Result> results_;
  std::deque<Result> unsummed_;
};

}  // namespace tpusim::sim
