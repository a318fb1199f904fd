#pragma once

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"

namespace tpusim::compiler {

/// The box that `vector.extract` or `vector.extract_strided_slice` takes, on all axes of its
/// source.
struct Slice {
  Index start;
  Shape size;
};

inline Slice sliceOf(Operation* op) {
  const Shape whole = shapeOf(op->getOperand(0).getType());
  Slice slice{Index(whole.size(), 0), whole};
  if (auto extract = dyn_cast<vector::ExtractOp>(op)) {
    for (const auto [axis, index] : llvm::enumerate(extract.getStaticPosition())) {
      if (index < 0) unsupported(op, "extracting at an index that is not a constant");
      slice.start[axis] = index;
      slice.size[axis] = 1;
    }
    return slice;
  }
  for (const auto [axis, offset] :
       llvm::enumerate(cast<vector::ExtractStridedSliceOp>(op).getOffsets())) {
    slice.start[axis] = cast<mlir::IntegerAttr>(offset).getInt();
  }
  slice.size = shapeOf(op->getResult(0).getType());
  return slice;
}

}  // namespace tpusim::compiler
