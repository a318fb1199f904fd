#include "compiler/program/kernels/fusion_windows.h"

namespace tpusim::program {

FusionWindows::FusionWindows(const Iteration& iteration, const Tiling& tiling,
                             ArrayRef<Value> tables)
    : it_(iteration), tiling_(tiling), tables_(tables) {
  grid_ = llvm::filter_to_vector(tiling.order, [&](int variable) { return stepsOf(variable) > 1; });
}

SmallVector<KernelBuilder::GridAxis> FusionWindows::grid() const {
  return llvm::map_to_vector(grid_, [&](int variable) {
    const Variable& own = it_.variables[variable];
    return KernelBuilder::GridAxis{stepsOf(variable),
                                   own.kind == Variable::kParallel && !own.is_ordered};
  });
}

Value FusionWindows::stepOf(KernelBuilder& b, int variable, ValueRange indices) const {
  const auto* found = llvm::find(grid_, variable);
  return found == grid_.end() ? b.number(0) : indices[found - grid_.begin()];
}

Value FusionWindows::startOf(KernelBuilder& b, int variable, ValueRange indices,
                             ValueRange tables) const {
  const Variable& own = it_.variables[variable];
  if (own.kind == Variable::kLookup) {
    const Value table = tables[llvm::find(tables_, own.table) - tables_.begin()];
    return b.clamp(b.loadScalar(table, stepOf(b, own.along, indices)), 0,
                   own.size + own.overhang - 1);
  }
  const int64_t block = tiling_.blocks[variable];
  const Value start = b.mul(stepOf(b, variable, indices), b.number(block));
  return own.size % block == 0 ? start : b.min(start, b.number(own.size - block));
}

Sizes FusionWindows::pitchesOf(const Port& port) const {
  Sizes pitches;
  for (const int variable : port.bufferAxes(tiling_)) {
    if (variable != kNoVariable) pitches.push_back(std::abs(port.at.stepOf(variable)));
  }
  if (!llvm::is_contained(pitches, 1)) pitches.push_back(1);
  return pitches;
}

KernelBuilder::Window FusionWindows::windowOf(const Port& port) const {
  KernelBuilder::Window window{{.element = elementOf(port.array), .is_in_vmem = port.is_in_vmem}};
  for (int64_t outer = countOf(port.array); const int64_t pitch : pitchesOf(port))
    window.array.shape.push_back(std::exchange(outer, pitch) / pitch);
  for (const int variable : port.bufferAxes(tiling_)) {
    window.buffer.push_back(
        variable == kNoVariable ? 1 : port.extentOf(variable, tiling_.blocks[variable]));
    if (variable != kNoVariable) window.box.push_back(window.buffer.back());
  }
  window.box.resize(window.array.shape.size(), 1);
  window.is_on_host = port.is_on_host;
  window.overhangs = llvm::any_of(port.at.strides, [&](const Stride& stride) {
    return it_.variables[stride.variable].overhang > 0;
  });
  return window;
}

Values FusionWindows::positionOf(KernelBuilder& b, const Port& port, ValueRange indices,
                                 ValueRange tables) const {
  const Sizes pitches = pitchesOf(port);
  const Sizes shape = windowOf(port).array.shape;
  Values starts(pitches.size(), b.number(0));
  Sizes highest(pitches.size(), 0);
  // Two steps of a lookup may find the same block. It is copied again all the same, so that the
  // kernel's time does not depend on the table.
  Value visit = b.number(0);
  int64_t offset = port.at.offset;
  for (const Stride& stride : port.at.strides) {
    const Variable& own = it_.variables[stride.variable];
    const int64_t last = own.size - tiling_.blocks[stride.variable];
    Value start = startOf(b, stride.variable, indices, tables);
    if (stride.run > 1) start = b.createOrFold<arith::DivUIOp>(start, b.number(stride.run));
    if (stride.step < 0) {
      offset += stride.step * (own.size - 1);
      start = b.sub(b.number(last), start);
    }
    if (own.along != kNoVariable) visit = stepOf(b, own.along, indices);
    const size_t axis =
        llvm::find_if(pitches, [&](int64_t pitch) { return stride.step % pitch == 0; }) -
        pitches.begin();
    const int64_t times = std::abs(stride.step) / pitches[axis];
    starts[axis] = b.add(starts[axis], b.mul(start, b.number(times)));
    highest[axis] += last / stride.run * times;
  }
  for (size_t axis = pitches.size(); axis-- > 0;) {
    const int64_t own = offset / pitches[axis] % shape[axis];
    starts[axis] = b.add(starts[axis], b.number(own));
    if (axis == 0 || highest[axis] + own < shape[axis]) continue;
    const Value size = b.number(shape[axis]);
    starts[axis - 1] = b.add(starts[axis - 1], b.createOrFold<arith::DivUIOp>(starts[axis], size));
    highest[axis - 1] += (highest[axis] + own) / shape[axis];
    starts[axis] = b.createOrFold<arith::RemUIOp>(starts[axis], size);
  }
  starts.push_back(visit);
  return starts;
}

}  // namespace tpusim::program
