#include "compiler/memory/capacity.h"

#include <map>
#include <ranges>

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {
namespace {

using isa::Space;

std::string sizeText(int64_t bytes) {
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? fmt::format("{:.1f}K", kibibytes)
                          : fmt::format("{:.2f}M", kibibytes / 1024);
}

bool usesTensorCore(func::FuncOp kernel) {
  return !isForSparseCores(kernel) || subcoresOf(kernel).tensor_cores > 0;
}

struct Usage {
  std::vector<isa::Buffer> buffers;
  /// The allocation of each buffer.
  SmallVector<Value> roots;
  int64_t total = 0;

  void add(const Usage& other) {
    llvm::append_range(buffers, other.buffers);
    llvm::append_range(roots, other.roots);
    total += other.total;
  }
};

/// The buffers that are alive together when the use of memory inside `op` peaks: those of `op`
/// itself, and those of its largest inner scope. Scopes that follow one another share memory, and
/// so do the groups of a union.
Usage peakUsageOf(Operation* op, Space space) {
  Usage own;
  Usage largest_scope;
  std::map<int32_t, std::map<int32_t, Usage>> unions;
  for (mlir::Region& region : op->getRegions()) {
    for (Operation& inner : region.getOps()) {
      if (inner.getNumRegions() > 0)
        largest_scope =
            std::ranges::max(largest_scope, peakUsageOf(&inner, space), {}, &Usage::total);
      if (!isAllocation(&inner)) continue;
      const isa::Buffer buffer = bufferOf(inner.getResult(0));
      if (buffer.space != space) continue;
      const std::optional<UnionMember> member = unionMemberOf(&inner);
      (member ? unions[member->number][member->group] : own)
          .add({{buffer}, {inner.getResult(0)}, buffer.chipBytes()});
    }
  }
  for (const auto& [number, groups] : unions)
    own.add(std::ranges::max(groups | std::views::values, {}, &Usage::total));
  own.add(largest_scope);
  return own;
}

/// Two operands of one type may be the same array, which XLA would hold once.
void checkHbm(func::FuncOp kernel, const isa::Generation& chip) {
  int64_t total = 0;
  int64_t at_least = 0;
  llvm::DenseSet<Type> operand_types;
  for (const Value array : kernel.getArguments()) {
    if (!llvm::isa<MemRefType>(array.getType())) continue;
    const isa::Buffer buffer = bufferOf(array);
    if (buffer.space != Space::kHbm || buffer.on_host) continue;
    total += buffer.payloadBytes();
    if (buffer.output >= 0 || operand_types.insert(array.getType()).second)
      at_least += buffer.payloadBytes();
  }
  const int64_t capacity = chip.memory.hbm_bytes * chip.cores();
  if (total <= capacity) return;
  const std::string text = fmt::format(
      "the kernel's operands and results take {:.2f} GB, and a device of {} has {:.2f} GB of HBM.",
      static_cast<double>(total) / 1e9, chip.name, static_cast<double>(capacity) / 1e9);
  const std::string remedy =
      "Shard them over more chips, or alias a result to an operand with input_output_aliases.";
  if (at_least <= capacity)
    return warnAt(kernel, kMayRefuse,
                  fmt::format("unless some are the same array, {} {}", text, remedy));
  failAt(kernel, ErrorKind::kRefusal, "E1000: Ran out of memory in memory space hbm: " + text,
         remedy, "E1000");
}

/// Whether a reshape gathers a value whose last axis is mostly padding, as `jnp.repeat` along lanes
/// does. The real compiler has been seen to lay such a value out whole.
bool feedsLaneMerge(Operation* op) {
  return llvm::any_of(op->getUsers(), [](Operation* user) {
    auto reshape = dyn_cast<vector::ShapeCastOp>(user);
    if (!reshape) return false;
    const Shape from = shapeOf(reshape.getSource().getType());
    const Shape to = shapeOf(reshape.getType());
    return !from.empty() && !to.empty() && from.back() > 1 &&
           from.back() % isa::TensorCore::kLanes != 0 && to.back() > from.back();
  });
}

[[noreturn]] void refuseUsage(func::FuncOp kernel, Usage usage, Space space, int64_t limit,
                              const std::string& remedy) {
  std::ranges::sort(usage.buffers, {}, [](const isa::Buffer& buffer) {
    return std::pair(-buffer.chipBytes(), buffer.name);
  });
  std::string table = fmt::format("{:>12} {:>9} {:>7}  buffer", "size", "padding", "copies");
  for (const isa::Buffer& buffer : usage.buffers) {
    table += fmt::format("\n{:>12} {:>9} {:>7}  {} {}", sizeText(buffer.chipBytes()),
                         sizeText(buffer.chipBytes() - buffer.payloadBytes()), buffer.copies,
                         buffer.name, buffer.type.str());
  }
  const bool is_of_tensor_core = usesTensorCore(kernel) && !isa::isSparseCoreVmem(space);
  const std::string code = is_of_tensor_core ? "E1001" : "E3000";
  failAt(kernel, ErrorKind::kRefusal,
         fmt::format("{5}: Ran out of memory in memory space {0}: the kernel's buffers take {1} "
                     "of {2}, and exceeded scoped {0} limit by {3}.\n{4}",
                     isa::nameOf(space), sizeText(usage.total), sizeText(limit),
                     sizeText(usage.total - limit), table, code),
         remedy, code);
}

/// Shared VMEM is assumed to be as large as that of all the subcores together.
void checkSparseCoreVmem(func::FuncOp kernel, const isa::Generation& chip) {
  for (const Space space : {Space::kSubcoreVmem, Space::kSharedVmem}) {
    const int64_t limit =
        chip.sparse_core.vmem_bytes * (space == Space::kSharedVmem ? chip.sparse_core.subcores : 1);
    if (const Usage usage = peakUsageOf(kernel, space); usage.total > limit)
      refuseUsage(kernel, usage, space, limit,
                  "Use smaller buffers, or divide the work among more subcores.");
  }
}

/// The operation with the largest result that the real compiler might have to keep whole, and the
/// bytes of that. Elementwise work streams, unless something else needs the same value later.
std::pair<Operation*, int64_t> largestValue(func::FuncOp kernel, int sublanes) {
  std::pair<Operation*, int64_t> largest{kernel, 0};
  kernel.walk([&](Operation* op) {
    const bool is_kept = llvm::isa<tpu::MatmulOp, tpu::TransposeOp, scf::ForOp, scf::WhileOp>(op) ||
                         (isElementwise(op) && !op->hasOneUse()) || feedsLaneMerge(op);
    int64_t bytes = 0;
    for (const Type type : op->getResultTypes()) {
      Shape shape = shapeOf(type);
      if (!is_kept || !llvm::isa<VectorType>(type) || shape.empty()) continue;
      shape.back() = roundUp(shape.back(), isa::TensorCore::kLanes);
      if (shape.size() > 1) shape.end()[-2] = roundUp(shape.end()[-2], sublanes);
      bytes += product(shape) * bitsOf(type, op) / 8;
    }
    if (bytes > largest.second) largest = {op, bytes};
  });
  return largest;
}

}  // namespace

int64_t vmemLimitOf(func::FuncOp kernel, const isa::Generation& chip) {
  if (!usesTensorCore(kernel)) return chip.sparse_core.vmem_bytes;
  const auto asked = kernel->getAttrOfType<mlir::IntegerAttr>(tpu::kVmemLimitAttr);
  return std::min(asked ? asked.getValue().getSExtValue() : chip.memory.scoped_vmem_bytes,
                  chip.memory.vmem_bytes);
}

llvm::DenseSet<Value> allocationsAtPeak(func::FuncOp kernel) {
  llvm::DenseSet<Value> roots;
  for (const Space space : all<Space>()) roots.insert_range(peakUsageOf(kernel, space).roots);
  return roots;
}

void checkCapacity(func::FuncOp kernel, const isa::Generation& chip) {
  if (!kernel->hasAttr(tpu::kHbmPlannedAttr)) checkHbm(kernel, chip);
  const Usage smem = peakUsageOf(kernel, Space::kSmem);
  if (smem.total > chip.memory.smem_bytes)
    refuseUsage(kernel, smem, Space::kSmem, chip.memory.smem_bytes,
                "Keep fewer scalars in SMEM at a time. Its last axis is padded to 128, so make the "
                "longest axis the last, or flatten it.");

  if (isForSparseCores(kernel)) checkSparseCoreVmem(kernel, chip);
  if (!usesTensorCore(kernel)) return;
  const Usage vmem = peakUsageOf(kernel, Space::kVmem);
  const int64_t limit = vmemLimitOf(kernel, chip);
  const std::string remedy =
      std::max(vmem.total, limit + 1) > chip.memory.vmem_bytes
          ? fmt::format("Use smaller blocks: all the VMEM of {} is {}.", chip.name,
                        sizeText(chip.memory.vmem_bytes))
          : fmt::format(
                "Use smaller blocks, or raise vmem_limit_bytes in pltpu.CompilerParams, up to {}.",
                sizeText(chip.memory.vmem_bytes));
  if (vmem.total > limit) refuseUsage(kernel, vmem, Space::kVmem, limit, remedy);

  const auto [op, bytes] = largestValue(kernel, chip.sublanes);
  const int64_t in_registers =
      int64_t{4} * isa::TensorCore::kLanes * chip.sublanes * chip.registers[isa::Kind::kVector];
  if (bytes <= in_registers || vmem.total + bytes <= limit) return;
  warnAt(op, kMayRefuse,
         fmt::format("the buffers take {} of {}, and this value takes {} more if the real compiler "
                     "spills it, which would be E1001. {}",
                     sizeText(vmem.total), sizeText(limit), sizeText(bytes), remedy));
}

}  // namespace tpusim::compiler
