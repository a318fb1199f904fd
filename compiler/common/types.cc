#include "compiler/common/types.h"

#include <mlir/IR/Matchers.h>

#include "compiler/common/diagnostics.h"

namespace tpusim::compiler {

using isa::Format;

Type typeOf(Format format, mlir::MLIRContext* context) {
  switch (format) {
    case Format::kF32: return mlir::Float32Type::get(context);
    case Format::kBf16: return mlir::BFloat16Type::get(context);
    case Format::kE4m3fn: return mlir::Float8E4M3FNType::get(context);
    case Format::kE5m2: return mlir::Float8E5M2Type::get(context);
    case Format::kE4m3b11fnuz: return mlir::Float8E4M3B11FNUZType::get(context);
    case Format::kE2m1: return mlir::Float4E2M1FNType::get(context);
    case Format::kE8m0: return mlir::Float8E8M0FNUType::get(context);
    default: return mlir::IntegerType::get(context, isa::bitsOf(format));
  }
}

Format formatOf(Type type, Operation* user) {
  const Type element = mlir::getElementTypeOrSelf(type);
  if (element.isInteger(1) ||
      llvm::isa<mlir::IndexType, tpu::SemaphoreType, tpu::DmaSemaphoreType>(element))
    return Format::kS32;
  if (const auto integer = dyn_cast<mlir::IntegerType>(element)) {
    const Format format =
        isa::integerFormat(static_cast<int>(integer.getWidth()), !integer.isUnsigned());
    if (format != Format::kNone) return format;
  }
  for (const Format format : all<Format>()) {
    if (isa::isFloat(format) && typeOf(format, type.getContext()) == element) return format;
  }
  if (element.isF16()) {
    refuse(user, "", "no TPU generation has float16.", "Use bfloat16, or float32.");
  }
  unsupported(user, fmt::format("elements of type {}", textOf(element)));
}

int bitsOf(Type type, Operation* user) { return isa::bitsOf(formatOf(type, user)); }

Shape shapeOf(Type type) {
  const auto shaped = dyn_cast<mlir::ShapedType>(type);
  return shaped ? Shape(shaped.getShape().begin(), shaped.getShape().end()) : Shape();
}

Type withElement(Type type, Type element) {
  const auto shaped = dyn_cast<mlir::ShapedType>(type);
  return shaped ? Type(shaped.cloneWith(std::nullopt, element)) : element;
}

isa::Space spaceOf(MemRefType type, Operation* user) {
  if (llvm::isa<tpu::SemaphoreType, tpu::DmaSemaphoreType>(type.getElementType()))
    return isa::Space::kSemaphore;
  if (!type.getMemorySpace()) return isa::Space::kVmem;
  if (const auto space = dyn_cast<tpu::MemorySpaceAttr>(type.getMemorySpace())) {
    switch (space.getValue()) {
      case tpu::MemorySpace::any:
      case tpu::MemorySpace::host:
      case tpu::MemorySpace::hbm: return isa::Space::kHbm;
      case tpu::MemorySpace::vmem:
        return space.getCore() == tpu::CoreType::sc_vector_subcore ? isa::Space::kSubcoreVmem
                                                                   : isa::Space::kVmem;
      case tpu::MemorySpace::vmem_shared: return isa::Space::kSharedVmem;
      case tpu::MemorySpace::smem: return isa::Space::kSmem;
      default: break;
    }
  }
  unsupported(user, fmt::format("references in {}", textOf(type.getMemorySpace())));
}

isa::Subcores subcoresOf(func::FuncOp kernel) {
  const auto counts = kernel->getAttrOfType<mlir::DenseI32ArrayAttr>(tpu::kSubcoresAttr);
  return counts && counts.size() == 3 ? isa::Subcores{counts[0], counts[1], counts[2]}
                                      : isa::Subcores();
}

bool isOnSubcore(Operation* op) {
  for (; op; op = op->getParentOp()) {
    if (auto kernel = dyn_cast<func::FuncOp>(op)) return isForSparseCores(kernel);
    if (llvm::isa<tpu::RegionOp>(op) && op->hasAttr(tpu::kOnTensorCoreAttr)) break;
  }
  return false;
}

bool isOnHost(MemRefType type) {
  const auto space = llvm::dyn_cast_or_null<tpu::MemorySpaceAttr>(type.getMemorySpace());
  return space && space.getValue() == tpu::MemorySpace::host;
}

MemRefType refType(ArrayRef<int64_t> shape, Type element, tpu::MemorySpace space) {
  return MemRefType::get(shape, element, mlir::MemRefLayoutAttrInterface(),
                         tpu::MemorySpaceAttr::get(element.getContext(), space, std::nullopt));
}

std::optional<uint32_t> constantCodeOf(Value value) {
  if (llvm::APInt integer; mlir::matchPattern(value, mlir::m_ConstantInt(&integer))) {
    return static_cast<uint32_t>(integer.getZExtValue());
  }
  if (llvm::APFloat real(0.0); mlir::matchPattern(value, mlir::m_ConstantFloat(&real))) {
    return static_cast<uint32_t>(real.bitcastToAPInt().getZExtValue());
  }
  return std::nullopt;
}

bool isNumericCast(Operation* op) {
  return llvm::isa<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp,
                   arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(op);
}

std::pair<Format, Format> formatsOfCast(Operation* op) {
  const bool is_signed = !llvm::isa<arith::ExtUIOp, arith::UIToFPOp, arith::FPToUIOp>(op);
  const auto formatWithSign = [&](Value value) {
    const Format format = formatOf(value.getType(), op);
    return isa::isFloat(format) ? format : isa::integerFormat(isa::bitsOf(format), is_signed);
  };
  return {formatWithSign(op->getOperand(0)), formatWithSign(op->getResult(0))};
}

isa::Cause causeOf(Operation* op) {
  if (!op->getParentOfType<tpu::BodyOp>()) return isa::Cause::kPipeline;
  if (const auto marked = op->getAttrOfType<mlir::StringAttr>(tpu::kCauseAttr)) {
    if (const auto cause = isa::causeNamed(marked.getValue())) return *cause;
  }
  if (llvm::isa<tpu::RelayoutOp>(op)) return isa::Cause::kRelayout;
  // Only casts of vectors count as casts in a report. Those of scalars are mostly conditions on
  // their way to a branch.
  const bool casts_vector = isNumericCast(op) && llvm::isa<VectorType>(op->getResult(0).getType());
  return casts_vector ? isa::Cause::kCast : isa::Cause::kKernel;
}

SmallVector<func::FuncOp> kernelsOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return function->hasAttr(tpu::kSignatureAttr);
  });
}

mlir::FunctionType signatureOf(func::FuncOp kernel) {
  const auto attribute = kernel->getAttrOfType<mlir::TypeAttr>(tpu::kSignatureAttr);
  const auto type = attribute ? dyn_cast<mlir::FunctionType>(attribute.getValue()) : nullptr;
  const auto isArray = [](Type part) {
    return llvm::isa<mlir::RankedTensorType>(part) && cast<mlir::ShapedType>(part).hasStaticShape();
  };
  if (!type || !llvm::all_of(type.getInputs(), isArray) ||
      !llvm::all_of(type.getResults(), isArray) || !kernel.getBody().hasOneBlock()) {
    failAt(kernel, ErrorKind::kInput,
           "a kernel needs one block, and a tpu.signature of static tensors");
  }
  return type;
}

}  // namespace tpusim::compiler
