// `tpu-tile-memory`: Mosaic's choice of tiles, and the refusal of buffers that cannot fit.
#include "compiler/common/diagnostics.h"
#include "compiler/common/limits.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/memory/capacity.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_TILEMEMORYPASS
#include "compiler/common/passes.h.inc"

namespace {

using isa::Space;

/// `rank` leaves out the axis that counts copies.
isa::Tiling chooseTiling(const isa::Buffer& buffer, int64_t rank, bool is_scoped,
                         const isa::Generation& chip) {
  const Shape& shape = buffer.type.shape;
  const int packing = isa::packingOf(buffer.type.format);
  const int64_t rows =
      rank == 1 ? ceilDiv(shape.back(), isa::TensorCore::kLanes) : shape[shape.size() - 2];
  const int axes = rank == 1 ? 1 : 2;

  const int tall = chip.sublanes * packing;
  const auto& tall_widths =
      is_scoped ? chip.memory.tall_scratch_tiles : chip.memory.tall_operand_tiles;
  if (axes == 2 && tall_widths.contains(isa::bitsOf(buffer.type.format)) && rows % tall == 0)
    return {axes, tall};
  int tile = packing;
  while (tile < rows && tile < chip.sublanes) tile *= 2;
  return {axes, tile};
}

/// The attribute for a root, or null if its memory is not tiled.
mlir::Attribute tilingFor(Value root, Operation* owner, const isa::Generation& chip) {
  const isa::Buffer buffer = bufferOf(root);
  auto alloc = dyn_cast<tpu::AllocOp>(owner);
  const int64_t rank = std::ssize(buffer.type.shape) - (alloc && alloc.getCopies() ? 1 : 0);
  if (buffer.space == Space::kVmem && rank <= 0)
    unsupported(owner, "a reference of rank 0 in VMEM");
  if (rank == 0 || (buffer.space != Space::kVmem && buffer.space != Space::kHbm)) return nullptr;
  const isa::Tiling tiling = chooseTiling(buffer, rank, llvm::isa<memref::AllocaOp>(owner), chip);
  return mlir::DenseI32ArrayAttr::get(owner->getContext(), {tiling.axes, tiling.rows});
}

/// Scratch that nothing uses takes no memory. Kernels pass the buffers of all their variants, and
/// leave the choice to branches that the compiler folds.
void dropUnusedScratch(func::FuncOp kernel) {
  kernel.walk([](tpu::AllocOp alloc) {
    if (alloc.use_empty() && alloc.getRole() == StringRef(isa::nameOf(isa::Role::kScratch)))
      alloc.erase();
  });
}

void tile(func::FuncOp kernel, const isa::Generation& chip) {
  dropUnusedScratch(kernel);
  for (const mlir::BlockArgument argument : kernel.getArguments()) {
    if (!llvm::isa<MemRefType>(argument.getType())) continue;
    if (const mlir::Attribute tiling = tilingFor(argument, kernel, chip)) {
      kernel.setArgAttr(argument.getArgNumber(), tpu::kTilingAttr, tiling);
    }
  }
  kernel.walk([&](Operation* op) {
    if (!isAllocation(op)) return;
    if (const mlir::Attribute tiling = tilingFor(op->getResult(0), op, chip))
      op->setAttr(tpu::kTilingAttr, tiling);
  });
  checkCapacity(kernel, chip);
  checkUnrolledSize(kernel, chip.sublanes);
}

struct TileMemoryPass : impl::TileMemoryPassBase<TileMemoryPass> {
  using Base::Base;
  void runOnOperation() override {
    if (mlir::failed(forEachKernel(getOperation(), device, tile))) signalPassFailure();
  }
};

}  // namespace

}  // namespace tpusim::compiler
