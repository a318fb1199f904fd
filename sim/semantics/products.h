// What the MXU's pushes and multiplies compute. sim/core/mxu.h has the registers and queues around
// them.
#pragma once

#include <array>
#include <span>

#include "isa/generation.h"
#include "sim/launch.h"
#include "sim/state/vreg_pool.h"

namespace tpusim::sim {

/// An operand of the MXU: a vreg for each 128 columns of the array. The second may be null.
using MxuOperand = std::array<const uint32_t*, 2>;

/// The part of the array that some pushes have filled. The rest counts as zero. Split weights lie
/// side by side, both from the first row.
struct WeightsShape {
  isa::Format format = isa::Format::kNone;
  bool is_split = false;
  int strips = 0;
  int depth = 0;
  int columns = 0;  ///< For split weights, the columns of each half.

  void add(const isa::Instruction& push, int sublanes);
};

/// The weights are `side * side` floats, in the panels that `simd::multiply` reads.
class MxuArithmetic {
 public:
  static constexpr int kMostSublanes = 16;
  /// Rows in a vreg of 2-bit elements.
  static constexpr int kMostRows = 16 * kMostSublanes;
  /// The vregs of a product of those, on a wide array.
  static constexpr int kMostResults = 2 * kMostRows / kMostSublanes;

  MxuArithmetic(const isa::Generation& chip, MxuNumerics numerics)
      : chip_(&chip), numerics_(numerics) {}

  const isa::Generation& chip() const { return *chip_; }
  MxuNumerics numerics() const { return numerics_; }
  size_t floatsOfWeights() const { return static_cast<size_t>(chip_->mxu.side) * chip_->mxu.side; }
  /// The size of the `scratch` that `push` and `multiply` take.
  size_t floatsOfScratch() const { return size_t{kMostRows} * chip_->mxu.side; }

  /// Writes a push's operand into the weights, after the `earlier_strips` that were pushed before.
  void push(const isa::Instruction& push, MxuOperand operand, int earlier_strips, float* weights,
            float* scratch) const;
  /// Call after the last push. It clears the columns up to the next multiple of 128.
  void pad(const WeightsShape& shape, float* weights) const;

  /// The chip's summation for these operands, or null if the fast one is wanted or is exact. Throws
  /// if the chip's is wanted and is not known.
  const isa::Summation* summationFor(isa::FormatPair operands) const;

  struct Multiply {
    isa::Format format;
    MxuOperand rows;
    WeightsShape shape;
    const float* weights;
    const isa::Summation* summation;
  };
  /// Fills `isa::productVregs` results, in row-major order.
  void multiply(const Multiply& multiply, const Vreg* results, float* scratch) const;

 private:
  float* weightAt(float* weights, int row, int column) const;

  const isa::Generation* chip_;
  MxuNumerics numerics_;
};

}  // namespace tpusim::sim
