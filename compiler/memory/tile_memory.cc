// `tpu-tile-memory`: Mosaic's choice of tiles, and the refusal of buffers that cannot fit.
#include "compiler/memory/tile_memory.h"

#include "compiler/diagnostics.h"
#include "compiler/memory/ref_view.h"
#include "compiler/passes.h"
#include "compiler/types.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_TILEMEMORYPASS
#include "compiler/passes.h.inc"

namespace {

using isa::Space;

/// `rank` leaves out the axis that counts copies.
isa::Tiling chooseTiling(const isa::Buffer& buffer, int64_t rank, bool is_scoped,
                         const isa::Generation& chip) {
  const Shape& shape = buffer.type.shape;
  const int packing = isa::packingOf(buffer.type.format);
  const int64_t rows = rank == 1 ? ceilDiv(shape.back(), isa::kLanes) : shape[shape.size() - 2];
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

std::string mebibytes(int64_t bytes) {
  return fmt::format("{:.2f}M", static_cast<double>(bytes) / (1 << 20));
}

/// Scoped allocations can share memory, so of those only the largest counts. What the real compiler
/// adds for itself is unknown, so this refuses only what is certain not to fit.
void checkFit(func::FuncOp kernel, Space space, int64_t limit, const char* remedy) {
  SmallVector<isa::Buffer> buffers;
  isa::Buffer largest_scoped{.type = {isa::Format::kS32, {0}}};
  kernel.walk([&](Operation* op) {
    if (!isAllocation(op)) return;
    const isa::Buffer buffer = bufferOf(op->getResult(0));
    if (buffer.space != space) return;
    if (llvm::isa<tpu::AllocOp>(op)) {
      buffers.push_back(buffer);
    } else if (buffer.bytes() > largest_scoped.bytes()) {
      largest_scoped = buffer;
    }
  });
  if (largest_scoped.bytes() > 0) buffers.push_back(largest_scoped);
  const auto bytesOf = [&](const isa::Buffer& buffer) {
    return space == Space::kVmem ? buffer.bytes() : buffer.payloadBytes();
  };
  int64_t total = 0;
  for (const isa::Buffer& buffer : buffers) total += bytesOf(buffer);
  if (total <= limit) return;

  std::ranges::sort(buffers, {}, [&](const isa::Buffer& buffer) {
    return std::pair(-bytesOf(buffer), buffer.name);
  });
  std::string bill;
  for (const isa::Buffer& buffer : buffers) {
    bill += fmt::format("\n    {:>9}  {} {}", mebibytes(bytesOf(buffer)), buffer.name,
                        buffer.type.str());
  }
  const std::string code = space == Space::kVmem ? "E1001" : "";
  failAt(kernel, ErrorKind::kRefusal,
         fmt::format(
             "{0}Ran out of memory in memory space {1}: the kernel's buffers take {2} and exceeded "
             "scoped {1} limit by {3}.{4}\n  {5}",
             code.empty() ? "" : code + ": ", isa::nameOf(space), mebibytes(total),
             mebibytes(total - limit), bill, remedy),
         code);
}

void tile(func::FuncOp kernel, const isa::Generation& chip) {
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
  checkFit(kernel, Space::kVmem, vmemLimitOf(kernel, chip),
           "Use smaller blocks, or raise vmem_limit_bytes in pltpu.CompilerParams.");
  checkFit(kernel, Space::kSmem, chip.memory.smem_bytes, "Keep fewer scalars in SMEM at a time.");
}

struct TileMemoryPass : impl::TileMemoryPassBase<TileMemoryPass> {
  using Base::Base;
  void runOnOperation() override {
    if (mlir::failed(forEachKernel(getOperation(), device, tile))) signalPassFailure();
  }
};

}  // namespace

int64_t vmemLimitOf(func::FuncOp kernel, const isa::Generation& chip) {
  const auto asked = kernel->getAttrOfType<mlir::IntegerAttr>(tpu::kVmemLimitAttr);
  return std::min(asked ? asked.getValue().getSExtValue() : chip.memory.scoped_vmem_bytes,
                  chip.memory.vmem_bytes);
}

}  // namespace tpusim::compiler
