// The Mosaic kernel for each kind of operation that is left after fusion.
#pragma once

#include "compiler/program/ir/ir.h"
#include "isa/topology.h"

namespace tpusim::program {

struct KernelSet {
  /// They differ only in their tiles.
  std::vector<mlir::OwningOpRef<ModuleOp>> candidates;
  /// For each operand of the launch, the number of the operation's operand that it is.
  Sizes operands;
  /// For each result, the operands of the operation that it lies over element by element, so that
  /// it could take their place in memory.
  SmallVector<Sizes> reuses;
};

KernelSet fusionKernels(FusionOp fusion, StringRef name, const isa::Generation& chip);
KernelSet gatherKernel(GatherRowsOp gather, const isa::Generation& chip);
KernelSet scatterKernel(ScatterRowsOp scatter, const isa::Generation& chip);
KernelSet sortKernel(SortRowsOp sort, const isa::Generation& chip);

inline KernelSet onlyKernel(mlir::OwningOpRef<ModuleOp> kernel, Sizes operands) {
  KernelSet set{.operands = std::move(operands)};
  set.candidates.push_back(std::move(kernel));
  return set;
}

}  // namespace tpusim::program
