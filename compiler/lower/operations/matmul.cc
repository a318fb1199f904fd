// Lowers a matmul to the MXU's instructions: pushes and latches of weights, multiplies, and pops of
// results.
//
// A *job* holds a tile of weights in an MXU and streams all rows of the left operand through it.
// The scheduler chooses the MXU, and may split the rows. The tiles of the depth are summed in
// rising order: by the VPU, with a job for each, or by the MXU if it has accumulators, with one job
// for them all.
#include "compiler/common/types.h"
#include "compiler/layout/requirements.h"
#include "compiler/lower/lowering.h"

namespace tpusim::compiler {
namespace {

constexpr int kLanes = isa::TensorCore::kLanes;

/// The batch, free or contracted axes of an operand. The last of them lies in vregs, and the others
/// are outer axes.
struct AxisGroup {
  AxisGroup(ArrayRef<int64_t> axes, const Shape& shape) : axes(axes) {
    for (const int64_t axis : axes) outer.push_back(shape[axis]);
    if (!axes.empty()) size = std::exchange(outer.back(), 1);
  }

  ArrayRef<int64_t> axes;
  Shape outer;  ///< With 1 for the last.
  int64_t size = 1;
};

/// Sets `cell` along `axes` to `index`.
void place(Index& cell, ArrayRef<int64_t> axes, const Index& index) {
  for (size_t i = 0; i < axes.size(); ++i) cell[axes[i]] = index[i];
}

struct DepthTile {
  Index outer;
  int64_t first;
};

struct Job {
  Index batch;
  Index outer_columns;
  int64_t first_column;
  ArrayRef<DepthTile> depths;
};

/// The real compiler was seen to split a wide MXU in two for 128 rows, and not for 257. Where in
/// between it stops is assumed. Nothing was recorded for transposed weights. They are assumed never
/// to be split, because Tokamax's splash attention gets the same bits from narrow tiles of such a
/// product as from the whole.
constexpr int64_t kMostRowsToSplit = 256;

class MatmulLowering {
 public:
  MatmulLowering(Lowering& lowering, tpu::MatmulOp matmul)
      : l_(lowering),
        mxu_(lowering.chip().mxu),
        dims_(matmul.getDimensions()),
        lhs_(lowering.tiles(matmul.getLhs())),
        rhs_(lowering.tiles(matmul.getRhs())),
        sums_(lowering.tiles(matmul.getAcc())),
        lhs_format_(formatOf(matmul.getLhs().getType(), matmul)),
        rhs_format_(formatOf(matmul.getRhs().getType(), matmul)),
        transposed_(rhs_.layout() != layoutsOf(matmul, lowering.chip().sublanes).rhs),
        rows_(dims_.getLhsFree(), lhs_.shape()),
        depth_(dims_.getLhsContracting(), lhs_.shape()),
        columns_(dims_.getRhsFree(), rhs_.shape()),
        row_vregs_(ceilDiv(rows_.size, lhs_.layout().strips())),
        split_(mxu_.side > kLanes && columns_.size <= kLanes && depth_.size > kLanes &&
               rows_.size <= kMostRowsToSplit && !transposed_),
        steps_(product(rows_.outer) * row_vregs_),
        results_per_step_(isa::productVregs(lowering.chip(), lhs_format_)),
        accumulates_(results_per_step_ <= isa::accumulatorVregs(lowering.chip())) {
    forEachIndex(depth_.outer, [&](const Index& outer) {
      for (int64_t first = 0; first < depth_.size; first += mxu_.side)
        depths_.push_back({outer, first});
    });
  }

  Tiles run() {
    if (steps_ == 0 || depths_.empty()) return sums_;
    Shape batches;
    for (const int64_t axis : dims_.getLhsBatch()) batches.push_back(lhs_.shape()[axis]);
    // The halves of a split MXU are added to each other first, which takes the VPU.
    const size_t tiles = accumulates_ && !split_ ? depths_.size() : 1;
    forEachIndex(batches, [&](const Index& batch) {
      forEachIndex(columns_.outer, [&](const Index& outer) {
        for (int64_t column = 0; column < columns_.size; column += mxu_.side) {
          for (size_t first = 0; first < depths_.size(); first += tiles)
            lowerJob({batch, outer, column, ArrayRef(depths_).slice(first, tiles)});
        }
      });
    });
    return sums_;
  }

 private:
  int64_t pushesOf(const Job& job, const DepthTile& depth) const {
    const int64_t left = transposed_ ? columns_.size - job.first_column : depth_.size - depth.first;
    return ceilDiv(std::min<int64_t>(left, split_ ? kLanes : mxu_.side), rhs_.layout().strips());
  }

  /// Nothing may come between a job's instructions, so their operands are made first.
  void lowerJob(const Job& job) {
    std::vector<isa::Operands> operands;
    for (const DepthTile& depth : job.depths) {
      for (int64_t push = 0; push < pushesOf(job, depth); ++push)
        operands.push_back(weightsAt(job, depth, push));
      for (int64_t step = 0; step < steps_; ++step) operands.push_back(rowsAt(job, depth, step));
    }

    const Opcode whole_push = transposed_ ? Opcode::kMatPushXpose : Opcode::kMatPush;
    std::vector<Operand> results;
    auto next = operands.begin();
    l_.emit(Opcode::kMatJob, {imm(std::ssize(job.depths)), imm(steps_)});
    for (const DepthTile& depth : job.depths) {
      for (int64_t push = 0; push < pushesOf(job, depth); ++push)
        l_.emit(split_ ? Opcode::kMatPushSplit : whole_push, *next++, rhs_format_);
      l_.emit(Opcode::kMatLatch, {imm(0)});
      for (int64_t step = 0; step < steps_; ++step) {
        l_.emit(accumulates_ ? Opcode::kMatMulAcc : Opcode::kMatMul, *next++, lhs_format_);
        // Every result must be popped, even one that is all padding.
        for (int i = 0; &depth == &job.depths.back() && i < results_per_step_; ++i) {
          results.push_back(accumulates_ ? l_.emit(Opcode::kPopAcc, {imm(i)})
                                         : l_.emit(Opcode::kPopMat, {}));
        }
      }
    }
    for (int64_t step = 0; step < steps_; ++step)
      addToSums(job, step, ArrayRef(results).slice(step * results_per_step_, results_per_step_));
  }

  /// The vreg of `tiles` that starts at a row and a column, or an absent operand if that is beyond
  /// the vector. Padding along the axis `depth` would reach the sums, so it is set to zero.
  Operand operandAt(const Tiles& tiles, Index cell, std::array<int64_t, 2> corner,
                    Direction depth) {
    const Layout& layout = tiles.layout();
    Pair held{};
    for (const Direction direction : {kRows, kColumns}) {
      const int64_t left = tiles.sizeAlong(direction) - corner[direction];
      if (left <= 0) return {};
      const int window = layout.window(direction);
      held[direction] =
          direction == depth ? static_cast<int>(std::min<int64_t>(left, window)) : window;
      if (layout.axes[direction] != kNoAxis)
        cell[layout.axes[direction]] = corner[direction] / window;
    }
    const Rectangle data{0, held[kRows], 0, held[kColumns]};
    return l_.select(l_.maskOf(layout.bits, {&data, 1}), tiles.at(cell), imm(0));
  }

  /// The same vreg and, for a wide MXU, also the one 128 further along the axis `second`.
  isa::Operands operandsAt(const Tiles& tiles, const Index& cell, std::array<int64_t, 2> corner,
                           Direction depth, Direction second) {
    const Operand first = operandAt(tiles, cell, corner, depth);
    corner[second] += kLanes;
    return {first, mxu_.side > kLanes ? operandAt(tiles, cell, corner, depth) : Operand()};
  }

  isa::Operands weightsAt(const Job& job, const DepthTile& depth, int64_t step) {
    Index cell(rhs_.shape().size(), 0);
    place(cell, dims_.getRhsBatch(), job.batch);
    place(cell, dims_.getRhsFree(), job.outer_columns);
    place(cell, dims_.getRhsContracting(), depth.outer);
    const Direction along_depth = transposed_ ? kColumns : kRows;
    std::array<int64_t, 2> corner{job.first_column, job.first_column};
    corner[along_depth] = depth.first;
    corner[kRows] += step * rhs_.layout().strips();
    isa::Operands vregs =
        operandsAt(rhs_, cell, corner, along_depth, split_ ? along_depth : kColumns);
    if (split_ && !vregs[1]) vregs[1] = imm(0);
    vregs.push_back(imm(0));
    return vregs;
  }

  isa::Operands rowsAt(const Job& job, const DepthTile& depth, int64_t row) {
    Index cell(lhs_.shape().size(), 0);
    place(cell, dims_.getLhsBatch(), job.batch);
    place(cell, dims_.getLhsFree(), unflatten(row / row_vregs_, rows_.outer));
    place(cell, dims_.getLhsContracting(), depth.outer);
    isa::Operands operands = operandsAt(
        lhs_, cell, {row % row_vregs_ * lhs_.layout().strips(), depth.first}, kColumns, kColumns);
    if (accumulates_) operands.push_back(imm(0));
    return operands;
  }

  void addToSums(const Job& job, int64_t row_vreg, ArrayRef<Operand> results) {
    const int across = mxu_.side / kLanes;
    for (int i = 0; i < results_per_step_; ++i) {
      const Operand partial = results[i];
      // The halves of a split MXU give the same columns, each for its own part of the depth.
      const int64_t beside = int64_t{i % across} * kLanes;
      const int64_t column = job.first_column + (split_ ? 0 : beside);
      const int64_t row = row_vreg % row_vregs_ * (results_per_step_ / across) + i / across;
      if (row * l_.chip().sublanes >= rows_.size || column >= columns_.size ||
          (split_ && job.depths[0].first + beside >= depth_.size))
        continue;

      Index out = job.batch;
      const auto append = [&](const Index& outer, int64_t last) {
        out.insert(out.end(), outer.begin(), outer.end());
        if (!outer.empty()) out.back() = last;
      };
      append(unflatten(row_vreg / row_vregs_, rows_.outer), row);
      append(job.outer_columns, column / kLanes);
      Operand& sum = sums_.at(out);
      sum = sum == imm(0)
                ? partial
                : l_.apply(Kind::kVector, Alu::kAdd, isa::wideFormat(lhs_format_), sum, partial);
    }
  }

  Lowering& l_;
  const isa::Generation::Mxu& mxu_;
  tpu::DotDimensionsAttr dims_;
  const Tiles& lhs_;
  const Tiles& rhs_;
  Tiles sums_;
  Format lhs_format_;
  Format rhs_format_;
  bool transposed_;
  AxisGroup rows_;
  AxisGroup depth_;
  AxisGroup columns_;
  int64_t row_vregs_;
  /// Whether a wide MXU runs as two of 128, which suits few columns.
  bool split_;
  int64_t steps_;  ///< The vregs of rows that a job streams.
  int results_per_step_;
  bool accumulates_;
  std::vector<DepthTile> depths_;
};

}  // namespace

void lowerMatmul(Lowering& lowering, tpu::MatmulOp matmul) {
  lowering.bind(matmul, MatmulLowering(lowering, matmul).run());
}

}  // namespace tpusim::compiler
