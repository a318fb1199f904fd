// A matmul as pushes, latches, multiplies and pops.
//
// A *job* holds a tile of weights in an MXU and streams rows of the left operand through it. Jobs
// go to the MXUs in turn, and those of one round run side by side. The tiles of the depth are
// summed in rising order: by the VPU, with a job for each, or by the MXU if it has accumulators,
// with one job for them all.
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
  /// The row vregs that it streams.
  int64_t first_step;
  int64_t end_step;
};

/// The real compiler was seen to split a wide MXU in two for 128 rows, and not for 257. Where in
/// between it stops is assumed.
constexpr int64_t kMostRowsToSplit = 256;

/// In rows streamed through a tile of weights.
int64_t workOf(tpu::MatmulOp matmul, int side) {
  const Shape lhs = shapeOf(matmul.getLhs().getType());
  const Shape rhs = shapeOf(matmul.getRhs().getType());
  const tpu::DotDimensionsAttr dims = matmul.getDimensions();
  const AxisGroup depth(dims.getLhsContracting(), lhs);
  const AxisGroup columns(dims.getRhsFree(), rhs);
  return product(lhs) / std::max<int64_t>(depth.size, 1) * ceilDiv(depth.size, side) *
         product(columns.outer) * ceilDiv(columns.size, side);
}

/// The MXUs that are this matmul's, if it shares them by their work with its neighbours in the
/// block. Attention's two products then run side by side, and the scores pass straight between
/// them.
int64_t fairShareOf(tpu::MatmulOp matmul, const isa::Generation::Mxu& mxu) {
  const int64_t own = workOf(matmul, mxu.side);
  int64_t total = own;
  int sharers = 1;
  for (const bool forward : {true, false}) {
    Operation* op = matmul;
    while (sharers < mxu.count && (op = forward ? op->getNextNode() : op->getPrevNode())) {
      if (const auto other = dyn_cast<tpu::MatmulOp>(op)) {
        total += workOf(other, mxu.side);
        ++sharers;
      }
    }
  }
  return ceilDiv(own * mxu.count, std::max<int64_t>(total, 1));
}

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
               rows_.size <= kMostRowsToSplit),
        fair_share_(fairShareOf(matmul, mxu_)) {
    forEachIndex(depth_.outer, [&](const Index& outer) {
      for (int64_t first = 0; first < depth_.size; first += mxu_.side)
        depths_.push_back({outer, first});
    });
    steps_in_mxu_ =
        split_ || depths_.size() == 1 ? 0 : mxu_.accumulators / isa::packingOf(lhs_format_);
  }

  Tiles run() {
    const std::vector<Job> jobs = balance(plan());
    const size_t units = mxu_.count;
    for (size_t first = 0; first < jobs.size(); first += units)
      runRound(ArrayRef(jobs).slice(first, std::min(units, jobs.size() - first)));
    return sums_;
  }

 private:
  int64_t pushesOf(const Job& job, const DepthTile& depth) const {
    const int64_t left = transposed_ ? columns_.size - job.first_column : depth_.size - depth.first;
    return ceilDiv(std::min<int64_t>(left, split_ ? kLanes : mxu_.side), rhs_.layout().strips());
  }

  /// Appends `job` in pieces of at most `steps`.
  static void appendInPieces(std::vector<Job>& jobs, Job job, int64_t steps) {
    for (const int64_t end = job.end_step; job.first_step < end; job.first_step = job.end_step) {
      job.end_step = std::min(job.first_step + steps, end);
      jobs.push_back(job);
    }
  }

  std::vector<Job> plan() const {
    Shape batches;
    for (const int64_t axis : dims_.getLhsBatch()) batches.push_back(lhs_.shape()[axis]);
    const int64_t steps = product(rows_.outer) * row_vregs_;
    std::vector<Job> jobs;
    forEachIndex(batches, [&](const Index& batch) {
      forEachIndex(columns_.outer, [&](const Index& outer) {
        for (int64_t column = 0; column < columns_.size; column += mxu_.side) {
          if (steps_in_mxu_ > 0) {
            appendInPieces(jobs, {batch, outer, column, depths_, 0, steps},
                           ceilDiv(steps, ceilDiv(steps, steps_in_mxu_)));
          } else {
            for (const DepthTile& depth : depths_)
              jobs.push_back({batch, outer, column, depth, 0, steps});
          }
        }
      });
    });
    return jobs;
  }

  /// A last round that would leave MXUs idle shares out its rows, if that pays for the extra
  /// pushes.
  std::vector<Job> balance(std::vector<Job> jobs) const {
    const std::vector<Job> last(jobs.end() - std::ssize(jobs) % mxu_.count, jobs.end());
    if (last.empty()) return jobs;
    const int64_t steps = last[0].end_step - last[0].first_step;
    const int64_t push = pushesOf(last[0], last[0].depths[0]) * mxu_.push[rhs_format_] *
                         (transposed_ ? mxu_.transposing_push_factor : 1);
    const int64_t units =
        last.size() == jobs.size() ? std::max(fair_share_, std::ssize(last)) : mxu_.count;
    const auto cyclesWith = [&](int64_t shares) {
      return ceilDiv(std::ssize(last) * shares, units) *
             std::max(push, ceilDiv(steps, shares) * mxu_.multiply[lhs_format_]);
    };
    int64_t shares = 1;
    for (int64_t more = 2; more <= units; ++more)
      shares = cyclesWith(more) < cyclesWith(shares) ? more : shares;
    jobs.resize(jobs.size() - last.size());
    for (const Job& job : last) appendInPieces(jobs, job, ceilDiv(steps, shares));
    return jobs;
  }

  void runRound(ArrayRef<Job> round) {
    const int first_unit = l_.next_mxu;
    l_.next_mxu = static_cast<int>((first_unit + round.size()) % mxu_.count);
    // Calls `action` for step 0 of every job, then for step 1, and so on.
    const auto inStep = [&](auto&& count, auto&& action) {
      int64_t most = 0;
      for (const Job& job : round) most = std::max<int64_t>(most, count(job));
      for (int64_t step = 0; step < most; ++step) {
        for (const auto [i, job] : llvm::enumerate(round)) {
          if (step < count(job)) action(job, step, static_cast<int>((first_unit + i) % mxu_.count));
        }
      }
    };
    for (size_t tile = 0; tile < round[0].depths.size(); ++tile) {
      inStep(
          [&](const Job& job) { return pushesOf(job, job.depths[tile]); },
          [&](const Job& job, int64_t step, int unit) { push(job, job.depths[tile], step, unit); });
      inStep([](const Job& job) { return job.end_step - job.first_step; },
             [&](const Job& job, int64_t step, int unit) {
               if (step == 0) l_.emit(Opcode::kMatLatch, {imm(0)}, Format::kNone, unit);
               multiply(job, job.depths[tile], step, unit);
               if (tile + 1 == job.depths.size()) popResults(job, step, unit);
             });
    }
  }

  /// The vreg of `tiles` at a row and a column that are multiples of its size; absent beyond the
  /// vector. Garbage along `depth` would reach the sums, so it is zeroed.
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

  /// That vreg, and on a wide MXU the one 128 further along `second`.
  isa::Operands operandsAt(const Tiles& tiles, const Index& cell, std::array<int64_t, 2> corner,
                           Direction depth, Direction second) {
    const Operand first = operandAt(tiles, cell, corner, depth);
    corner[second] += kLanes;
    return {first, mxu_.side > kLanes ? operandAt(tiles, cell, corner, depth) : Operand()};
  }

  void push(const Job& job, const DepthTile& depth, int64_t step, int unit) {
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
    constexpr Opcode kPushes[2][2] = {{Opcode::kMatPush, Opcode::kMatPushXpose},
                                      {Opcode::kMatPushSplit, Opcode::kMatPushSplitXpose}};
    l_.emit(kPushes[split_ ? 1 : 0][transposed_ ? 1 : 0], vregs, rhs_format_, unit);
  }

  void multiply(const Job& job, const DepthTile& depth, int64_t step, int unit) {
    const int64_t row = job.first_step + step;
    Index cell(lhs_.shape().size(), 0);
    place(cell, dims_.getLhsBatch(), job.batch);
    place(cell, dims_.getLhsFree(), unflatten(row / row_vregs_, rows_.outer));
    place(cell, dims_.getLhsContracting(), depth.outer);
    isa::Operands operands = operandsAt(
        lhs_, cell, {row % row_vregs_ * lhs_.layout().strips(), depth.first}, kColumns, kColumns);
    if (steps_in_mxu_ > 0)
      operands.push_back(imm(step * isa::productVregs(l_.chip(), lhs_format_)));
    l_.emit(steps_in_mxu_ > 0 ? Opcode::kMatMulAcc : Opcode::kMatMul, operands, lhs_format_, unit);
  }

  /// Every result must be popped, even one that is all padding.
  void popResults(const Job& job, int64_t step, int unit) {
    const int count = isa::productVregs(l_.chip(), lhs_format_);
    const int across = mxu_.side / kLanes;
    const int64_t row_vreg = job.first_step + step;
    for (int i = 0; i < count; ++i) {
      const Operand partial =
          steps_in_mxu_ > 0 ? l_.emit(Opcode::kPopAcc, {imm(step * count + i)}, Format::kNone, unit)
                            : l_.emit(Opcode::kPopMat, {}, Format::kNone, unit);
      // The halves of a split MXU give the same columns, for two stretches of the depth.
      const int64_t beside = int64_t{i % across} * kLanes;
      const int64_t column = job.first_column + (split_ ? 0 : beside);
      const int64_t row = row_vreg % row_vregs_ * (count / across) + i / across;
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
  int64_t fair_share_;
  std::vector<DepthTile> depths_;
  /// How many row vregs the accumulators hold the sums of; zero if the VPU is to sum.
  int64_t steps_in_mxu_ = 0;
};

}  // namespace

void lowerMatmul(Lowering& lowering, tpu::MatmulOp matmul) {
  lowering.bind(matmul, MatmulLowering(lowering, matmul).run());
}

}  // namespace tpusim::compiler
