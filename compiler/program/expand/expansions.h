// Each function builds what one operation stands for, and returns the values that take its place.
// What it builds may be expanded in turn. An empty list means that the operation stays.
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
  /// Between the taps, and between the elements of the array.
  int64_t dilation = 1;
  int64_t base_dilation = 1;
  std::pair<int64_t, int64_t> padding;
};
/// An array of twice the rank: first the position of a window, and then the position in it.
Value windowsOf(ArrayBuilder& b, Value array, Value filler, ArrayRef<WindowAxis> axes);

// dots.cc
Values expandDot(ArrayBuilder& b, hlo::DotOp op);
Values expandDotGeneral(ArrayBuilder& b, hlo::DotGeneralOp op);
Values expandConvolution(ArrayBuilder& b, hlo::ConvolutionOp op);
/// Says that `op` does the arithmetic of a "matmul" or a "convolution" of the user's.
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
