// The functional model of one MXU. Weights are pushed into a staging register and latched into the
// array. Each multiply then streams one vreg of the left operand through them, and its results are
// popped later.
#pragma once

#include <hwy/aligned_allocator.h>

#include <array>
#include <optional>

#include "isa/timing.h"
#include "sim/core/product_queue.h"
#include "sim/launch.h"
#include "sim/state/vreg_pool.h"

namespace tpusim::sim {

class Mxu {
 public:
  /// A vreg for each 128 columns of the array. The second may be null.
  using Row = std::array<const uint32_t*, 2>;

  Mxu(const isa::Generation& chip, MxuNumerics numerics, VregPool& pool, ProductQueue& queue);

  void push(const isa::Instruction& instruction, Row vregs);
  void latch(const isa::Instruction& instruction);
  /// Multiplies one vreg of rows by the latched weights, and queues the results in row-major order.
  /// If `accumulator` is given, the results are added to the accumulators from that one on instead.
  /// `is_steady` promises that the operand will not change until the results are popped, which
  /// saves a copy.
  void multiply(isa::Format format, Row vregs, std::optional<int> accumulator, bool is_steady);
  Vreg pop();
  Vreg takeSum(int accumulator);

 private:
  /// Only the part that was pushed takes part in a product; the rest of the array counts as zero.
  /// Split weights lie side by side, both from the first row.
  struct Weights {
    hwy::AlignedFreeUniquePtr<float[]> panels;
    isa::Format format = isa::Format::kNone;
    bool is_split = false;
    int pushed = 0;
    int depth = 0;
    int columns = 0;  ///< For split weights, the columns of each half.
    // The tickets, in the `ProductQueue`, of the last job that wrote these weights and the last
    // that reads them.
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

  /// Adds the oldest of `unsummed_` to its accumulator.
  void sumOne();

  /// For a transposing push: makes each strip of the vreg a column of the weights, starting at this
  /// row and column.
  void pushColumns(isa::Format format, const uint32_t* vreg, Weights& weights, int row, int column);
  float& weightAt(Weights& weights, int row, int column) const;
  /// The chip's summation for these operands, or null if the fast one is wanted or is exact.
  const isa::Summation* summationFor(isa::Format lhs) const;

  const isa::Generation* chip_;
  MxuNumerics numerics_;
  int side_;
  VregPool* pool_;
  ProductQueue* queue_;
  std::array<Weights, isa::kStagingRegisters> staged_;
  Weights current_;
  std::vector<float> strips_;
  /// Null where nothing has been added yet.
  std::vector<Vreg> sums_;
  std::deque<Result> results_;
  std::deque<Result> unsummed_;
};

}  // namespace tpusim::sim
