// A matmul as pushes, latches, multiplies and pops.
//
// A *job* holds one tile of weights in an MXU and streams rows of the left operand through it. Jobs
// go to the MXUs in turn, with the depth fastest, and those of one round run side by side. The VPU
// adds each pop to its running sum, so the tiles of the depth are summed in rising order.
#include "compiler/layout/requirements.h"
#include "compiler/lower/lowering.h"
#include "compiler/types.h"

namespace tpusim::compiler {
namespace {

using isa::kLanes;

/// The axes of one role, seen as the outer ones and the last, which lies in vregs.
struct AxisGroup {
  AxisGroup(ArrayRef<int64_t> axes, const Shape& shape) : axes(axes) {
    for (const int64_t axis : axes) outer.push_back(shape[axis]);
    if (!axes.empty()) size = std::exchange(outer.back(), 1);
  }

  ArrayRef<int64_t> axes;
  Shape outer;  ///< With 1 for the last.
  int64_t size = 1;
};

/// Sets `cell` along `axes` to `index`, and along the last of them to `last`.
void place(Index& cell, ArrayRef<int64_t> axes, const Index& index, std::optional<int64_t> last = {}) {
  for (size_t i = 0; i < axes.size(); ++i) cell[axes[i]] = index[i];
  if (last && !axes.empty()) cell[axes.back()] = *last;
}

struct Job {
  Index batch;
  Index outer_columns;
  int64_t first_column;
  Index outer_depth;
  int64_t first_depth;
  /// The row vregs that it streams.
  int64_t first_step;
  int64_t end_step;
};

class MatmulLowering {
 public:
  MatmulLowering(Lowering& lowering, tpu::MatmulOp matmul)
      : l_(lowering),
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
        side_(lowering.chip().mxu.side),
        row_vregs_(ceilDiv(rows_.size, lhs_.layout().strips())) {}

  Tiles run() {
    const std::vector<Job> jobs = plan();
    const size_t units = l_.chip().mxu.count;
    for (size_t first = 0; first < jobs.size(); first += units) {
      runRound(ArrayRef(jobs).slice(first, std::min(units, jobs.size() - first)));
    }
    return sums_;
  }

 private:
  int64_t pushesOf(const Job& job) const {
    const int64_t left = transposed_ ? columns_.size - job.first_column : depth_.size - job.first_depth;
    return ceilDiv(std::min(left, side_), rhs_.layout().strips());
  }

  std::vector<Job> plan() const {
    Shape batches;
    for (const int64_t axis : dims_.getLhsBatch()) batches.push_back(lhs_.shape()[axis]);
    const int64_t steps = product(rows_.outer) * row_vregs_;
    std::vector<Job> jobs;
    forEachIndex(batches, [&](const Index& batch) {
      forEachIndex(columns_.outer, [&](const Index& outer_columns) {
        for (int64_t column = 0; column < columns_.size; column += side_) {
          forEachIndex(depth_.outer, [&](const Index& outer_depth) {
            for (int64_t depth = 0; depth < depth_.size; depth += side_) {
              jobs.push_back({batch, outer_columns, column, outer_depth, depth, 0, steps});
            }
          });
        }
      });
    });

    // A last round that would leave MXUs idle shares out its rows, if that pays for the extra pushes.
    const auto& mxu = l_.chip().mxu;
    const std::vector<Job> last(jobs.end() - std::ssize(jobs) % mxu.count, jobs.end());
    if (last.empty()) return jobs;
    const int64_t push = pushesOf(last[0]) * mxu.push[rhs_format_] * (transposed_ ? mxu.transposing_push_factor : 1);
    const auto cyclesWith = [&](int64_t shares) {
      return ceilDiv(std::ssize(last) * shares, mxu.count) * std::max(push, ceilDiv(steps, shares) * mxu.multiply[lhs_format_]);
    };
    int64_t shares = 1;
    for (int64_t more = 2; more <= mxu.count; ++more) shares = cyclesWith(more) < cyclesWith(shares) ? more : shares;
    jobs.resize(jobs.size() - last.size());
    for (Job job : last) {
      for (job.first_step = 0; job.first_step < steps; job.first_step = job.end_step) {
        job.end_step = std::min(job.first_step + ceilDiv(steps, shares), steps);
        jobs.push_back(job);
      }
    }
    return jobs;
  }

  void runRound(ArrayRef<Job> round) {
    const int first_unit = l_.next_mxu;
    l_.next_mxu = static_cast<int>((first_unit + round.size()) % l_.chip().mxu.count);
    // Calls `action` for step 0 of every job, then for step 1, and so on.
    const auto inStep = [&](auto&& count, auto&& action) {
      int64_t most = 0;
      for (const Job& job : round) most = std::max<int64_t>(most, count(job));
      for (int64_t step = 0; step < most; ++step) {
        for (const auto [i, job] : llvm::enumerate(round)) {
          if (step < count(job)) action(job, step, static_cast<int>((first_unit + i) % l_.chip().mxu.count));
        }
      }
    };
    inStep([&](const Job& job) { return pushesOf(job); }, [&](const Job& job, int64_t step, int unit) { push(job, step, unit); });
    inStep([](const Job& job) { return job.end_step - job.first_step; },
           [&](const Job& job, int64_t step, int unit) {
             if (step == 0) l_.emit(Opcode::kMatLatch, {}, Format::kNone, unit);
             multiply(job, job.first_step + step, unit);
           });
  }

  /// The vregs of one row of `tiles` that span the MXU, from column `first` of `size`. Garbage beyond
  /// the depth is zeroed: in the lanes if `strips` is empty, and else from that strip on.
  isa::Operands across(const Tiles& tiles, Index cell, int64_t first, int64_t size, std::optional<int64_t> strips) {
    const Layout& layout = tiles.layout();
    isa::Operands vregs(2);
    for (int64_t column = first; column < std::min(first + side_, size); column += kLanes) {
      if (layout.axes[kColumns] != kNoAxis) cell[layout.axes[kColumns]] = column / kLanes;
      const Rectangle data{0, static_cast<int>(std::min<int64_t>(strips.value_or(INT32_MAX), layout.strips())), 0,
                           static_cast<int>(strips ? kLanes : std::min<int64_t>(size - column, kLanes))};
      vregs[(column - first) / kLanes] = l_.select(l_.maskOf(layout.bits, {&data, 1}), tiles.at(cell), imm(0));
    }
    return vregs;
  }

  void push(const Job& job, int64_t step, int unit) {
    const int64_t height = rhs_.layout().strips();
    const int64_t row = (transposed_ ? job.first_column : job.first_depth) / height + step;
    Index cell(rhs_.shape().size(), 0);
    place(cell, dims_.getRhsBatch(), job.batch);
    place(cell, dims_.getRhsFree(), job.outer_columns, transposed_ ? row : 0);
    place(cell, dims_.getRhsContracting(), job.outer_depth, transposed_ ? 0 : row);
    if (transposed_) {
      l_.emit(Opcode::kMatPushXpose, across(rhs_, cell, job.first_depth, depth_.size, std::nullopt), rhs_format_, unit);
    } else {
      l_.emit(Opcode::kMatPush, across(rhs_, cell, job.first_column, columns_.size, depth_.size - row * height), rhs_format_, unit);
    }
  }

  void multiply(const Job& job, int64_t step, int unit) {
    const Index outer_rows = unflatten(step / row_vregs_, rows_.outer);
    const int64_t row = step % row_vregs_;
    Index cell(lhs_.shape().size(), 0);
    place(cell, dims_.getLhsBatch(), job.batch);
    place(cell, dims_.getLhsFree(), outer_rows, row);
    place(cell, dims_.getLhsContracting(), job.outer_depth);
    l_.emit(Opcode::kMatMul, across(lhs_, cell, job.first_depth, depth_.size, std::nullopt), lhs_format_, unit);

    // Every result must be popped, even one that is all padding.
    const Format wide = isa::wideFormat(lhs_format_);
    const int sublanes = l_.chip().sublanes;
    const int packing = isa::packingOf(lhs_format_);
    for (int64_t out_row = row * packing; out_row < (row + 1) * packing; ++out_row) {
      for (int64_t column = job.first_column; column < job.first_column + side_; column += kLanes) {
        const Operand partial = l_.emit(Opcode::kPopMat, {}, Format::kNone, unit);
        if (out_row * sublanes >= rows_.size || column >= columns_.size) continue;
        Index out = job.batch;
        const auto append = [&](const Index& outer, int64_t last) {
          out.insert(out.end(), outer.begin(), outer.end());
          if (!outer.empty()) out.back() = last;
        };
        append(outer_rows, out_row);
        append(job.outer_columns, column / kLanes);
        Operand& sum = sums_.at(out);
        sum = sum == imm(0) ? partial : l_.apply(Kind::kVector, Alu::kAdd, wide, sum, partial);
      }
    }
  }

  Lowering& l_;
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
  int64_t side_;
  int64_t row_vregs_;
};

}  // namespace

void lowerMatmul(Lowering& lowering, tpu::MatmulOp matmul) { lowering.bind(matmul, MatmulLowering(lowering, matmul).run()); }

}  // namespace tpusim::compiler
