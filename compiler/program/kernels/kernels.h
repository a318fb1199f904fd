// The `kernels` folder writes a Mosaic kernel for each kind of operation that is left after fusion.
// Its parts:
//
//     kernel_builder.h        builds a kernel's grid, windows and loops
//     fusion_kernel.cc        fusions, with blocks from tiling.h and arithmetic from elements.h
//     row_kernels.cc          gathers and scatters
//     sort_kernel.cc          sorts
//     collective_schedule.h   collectives
//     write_kernels.cc        the pass that puts launches in place of the operations
#pragma once

#include "compiler/program/ir/ir.h"
#include "isa/topology.h"

namespace tpusim::program {

struct KernelSet {
  /// Kernels that do the same work with different tiles.
  std::vector<mlir::OwningOpRef<ModuleOp>> candidates;
  /// For each operand of the launch, its position among the operands of the operation.
  Sizes operands;
  /// For each result, the operands whose memory it could reuse, because each element is computed
  /// only from the operand's element at the same address.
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
