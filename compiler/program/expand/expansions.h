// The `expand` folder rewrites the many operations of StableHLO in terms of the few that have
// kernels. Each function here builds the replacement of one operation, and returns its new results.
// The replacement may be expanded in turn. An empty result means that the operation stays as it is.
#pragma once

#include "compiler/program/ir/array_builder.h"

namespace tpusim::program {

// movement.cc
Values expandConcatenate(ArrayBuilder& b, hlo::ConcatenateOp op);
Values expandPad(ArrayBuilder& b, hlo::PadOp op);
Values expandStridedSlice(ArrayBuilder& b, hlo::SliceOp op);
Values expandBitcast(ArrayBuilder& b, Operation* op);

// reductions.cc
Values expandReduce(ArrayBuilder& b, hlo::ReduceOp op);
Values expandReduceWindow(ArrayBuilder& b, hlo::ReduceWindowOp op);
Values expandSelectAndScatter(ArrayBuilder& b, hlo::SelectAndScatterOp op);
Value cumulativeSum(ArrayBuilder& b, Value vector);

struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  /// The distance between the taps of the window, and that between the elements of the array.
  int64_t dilation = 1;
  int64_t base_dilation = 1;
  std::pair<int64_t, int64_t> padding;
};
/// All the windows of an array, as an array of twice the rank. The first axes give the position of
/// a window, and the others the position within it.
Value windowsOf(ArrayBuilder& b, Value array, Value filler, ArrayRef<WindowAxis> axes);

// dots.cc
Values expandDot(ArrayBuilder& b, hlo::DotOp op);
Values expandDotGeneral(ArrayBuilder& b, hlo::DotGeneralOp op);
Values expandConvolution(ArrayBuilder& b, hlo::ConvolutionOp op);
/// Marks `op` as doing the arithmetic of a "matmul" or a "convolution" in the user's program, for
/// the profile.
void markWork(Operation* op, StringRef kind, int64_t flops);

// ragged_dot.cc
Values expandRaggedDot(ArrayBuilder& b, Operation* op);

// lookups.cc
Values expandGather(ArrayBuilder& b, hlo::GatherOp op);
Values expandScatter(ArrayBuilder& b, hlo::ScatterOp op);

// sorting.cc
Values expandSort(ArrayBuilder& b, hlo::SortOp op);
Values expandTopK(ArrayBuilder& b, Operation* op);
Values expandApproxTopK(ArrayBuilder& b, hlo::CustomCallOp op);

// long_integers.cc. It rewrites the whole function.
void narrowLongIntegers(func::FuncOp main);

}  // namespace tpusim::program
