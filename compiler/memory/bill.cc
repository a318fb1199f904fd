#include "compiler/memory/bill.h"

#include "compiler/diagnostics.h"
#include "compiler/memory/ref_view.h"
#include "compiler/types.h"

namespace tpusim::compiler {
namespace {

using isa::Space;

std::string sizeText(int64_t bytes) {
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? fmt::format("{:.1f}K", kibibytes)
                          : fmt::format("{:.2f}M", kibibytes / 1024);
}

struct Bill {
  std::vector<isa::Buffer> buffers;
  int64_t total = 0;

  void add(const Bill& other) {
    llvm::append_range(buffers, other.buffers);
    total += other.total;
  }
};

/// The buffers of `op` itself, and those of the dearest scope inside it: scopes share memory.
Bill billOf(Operation* op, Space space) {
  Bill own;
  Bill dearest;
  for (mlir::Region& region : op->getRegions()) {
    for (Operation& inner : region.getOps()) {
      if (inner.getNumRegions() > 0)
        dearest = std::ranges::max(dearest, billOf(&inner, space), {}, &Bill::total);
      if (!isAllocation(&inner)) continue;
      const isa::Buffer buffer = bufferOf(inner.getResult(0));
      if (buffer.space == space) own.add({{buffer}, buffer.billedBytes()});
    }
  }
  own.add(dearest);
  return own;
}

[[noreturn]] void refuseBill(func::FuncOp kernel, Bill bill, Space space, int64_t limit,
                             const std::string& remedy) {
  std::ranges::sort(bill.buffers, {}, [](const isa::Buffer& buffer) {
    return std::pair(-buffer.billedBytes(), buffer.name);
  });
  std::string table = fmt::format("{:>12} {:>9} {:>7}  buffer", "size", "padding", "copies");
  for (const isa::Buffer& buffer : bill.buffers) {
    table += fmt::format("\n{:>12} {:>9} {:>7}  {} {}", sizeText(buffer.billedBytes()),
                         sizeText(buffer.billedBytes() - buffer.payloadBytes()), buffer.copies,
                         buffer.name, buffer.type.str());
  }
  failAt(kernel, ErrorKind::kRefusal,
         fmt::format("E1001: Ran out of memory in memory space {0}: the kernel's buffers take {1} "
                     "of {2}, and exceeded scoped {0} limit "
                     "by {3}.\n{4}\n  {5}",
                     isa::nameOf(space), sizeText(bill.total), sizeText(limit),
                     sizeText(bill.total - limit), table, remedy),
         "E1001");
}

/// The operation with the largest result that the real compiler might have to keep whole, and the
/// bytes of that. Elementwise work streams, unless something else needs the same value later.
std::pair<Operation*, int64_t> largestValue(func::FuncOp kernel, int sublanes) {
  std::pair<Operation*, int64_t> largest{kernel, 0};
  kernel.walk([&](Operation* op) {
    const bool is_kept = llvm::isa<tpu::MatmulOp, tpu::TransposeOp, scf::ForOp, scf::WhileOp>(op) ||
                         (isElementwise(op) && !op->hasOneUse());
    int64_t bytes = 0;
    for (const Type type : op->getResultTypes()) {
      Shape shape = shapeOf(type);
      if (!is_kept || !llvm::isa<VectorType>(type) || shape.empty()) continue;
      shape.back() = roundUp(shape.back(), isa::kLanes);
      if (shape.size() > 1) shape.end()[-2] = roundUp(shape.end()[-2], sublanes);
      bytes += product(shape) * bitsOf(type, op) / 8;
    }
    if (bytes > largest.second) largest = {op, bytes};
  });
  return largest;
}

}  // namespace

int64_t vmemLimitOf(func::FuncOp kernel, const isa::Generation& chip) {
  const auto asked = kernel->getAttrOfType<mlir::IntegerAttr>(tpu::kVmemLimitAttr);
  return std::min(asked ? asked.getValue().getSExtValue() : chip.memory.scoped_vmem_bytes,
                  chip.memory.vmem_bytes);
}

void checkBills(func::FuncOp kernel, const isa::Generation& chip) {
  const Bill smem = billOf(kernel, Space::kSmem);
  if (smem.total > chip.memory.smem_bytes)
    refuseBill(kernel, smem, Space::kSmem, chip.memory.smem_bytes,
               "Keep fewer scalars in SMEM at a time.");

  const Bill vmem = billOf(kernel, Space::kVmem);
  const int64_t limit = vmemLimitOf(kernel, chip);
  const std::string remedy =
      std::max(vmem.total, limit + 1) > chip.memory.vmem_bytes
          ? fmt::format("Use smaller blocks: all the VMEM of {} is {}.", chip.name,
                        sizeText(chip.memory.vmem_bytes))
          : fmt::format(
                "Use smaller blocks, or raise vmem_limit_bytes in pltpu.CompilerParams, up to {}.",
                sizeText(chip.memory.vmem_bytes));
  if (vmem.total > limit) refuseBill(kernel, vmem, Space::kVmem, limit, remedy);

  const auto [op, bytes] = largestValue(kernel, chip.sublanes);
  const int64_t in_registers =
      int64_t{4} * isa::kLanes * chip.sublanes * chip.registers[isa::Kind::kVector];
  if (bytes <= in_registers || vmem.total + bytes <= limit) return;
  warnAt(op, kMayRefuse,
         fmt::format("the buffers take {} of {}, and this value takes {} more if the real compiler "
                     "spills it, which would be E1001. {}",
                     sizeText(vmem.total), sizeText(limit), sizeText(bytes), remedy));
}

}  // namespace tpusim::compiler
