#include "compiler/types.h"

#include <mlir/IR/Matchers.h>

#include "compiler/diagnostics.h"

namespace tpusim::compiler {

using isa::Format;

Format formatOf(Type type, Operation* user) {
  const Type element = mlir::getElementTypeOrSelf(type);
  const Format format =
      llvm::TypeSwitch<Type, Format>(element)
          .Case([](mlir::IntegerType integer) {
            const int bits = static_cast<int>(integer.getWidth());
            return isa::integerFormat(bits == 1 ? 32 : bits, !integer.isUnsigned());
          })
          .Case<mlir::IndexType, tpu::SemaphoreType, tpu::DmaSemaphoreType>([](auto) { return Format::kS32; })
          .Case([](mlir::Float32Type) { return Format::kF32; })
          .Case([](mlir::BFloat16Type) { return Format::kBf16; })
          .Case([](mlir::Float8E4M3FNType) { return Format::kE4m3fn; })
          .Case([](mlir::Float8E5M2Type) { return Format::kE5m2; })
          .Case([](mlir::Float8E4M3B11FNUZType) { return Format::kE4m3b11fnuz; })
          .Case([](mlir::Float4E2M1FNType) { return Format::kE2m1; })
          .Case([](mlir::Float8E8M0FNUType) { return Format::kE8m0; })
          .Default(Format::kNone);
  if (format == Format::kNone) unsupported(user, fmt::format("elements of type {}", textOf(element)));
  return format;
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
  if (llvm::isa<tpu::SemaphoreType, tpu::DmaSemaphoreType>(type.getElementType())) return isa::Space::kSemaphore;
  if (!type.getMemorySpace()) return isa::Space::kVmem;
  if (const auto space = dyn_cast<tpu::MemorySpaceAttr>(type.getMemorySpace())) {
    switch (space.getValue()) {
      case tpu::MemorySpace::any:
      case tpu::MemorySpace::hbm: return isa::Space::kHbm;
      case tpu::MemorySpace::vmem: return isa::Space::kVmem;
      case tpu::MemorySpace::smem: return isa::Space::kSmem;
      default: break;
    }
  }
  unsupported(user, fmt::format("references in {}", textOf(type.getMemorySpace())));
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

isa::Cause causeOf(Operation* op) {
  if (!op->getParentOfType<tpu::BodyOp>()) return isa::Cause::kPipeline;
  if (const auto marked = op->getAttrOfType<mlir::StringAttr>(tpu::kCauseAttr)) {
    if (const auto cause = isa::causeNamed(marked.getValue())) return *cause;
  }
  if (llvm::isa<tpu::RelayoutOp>(op)) return isa::Cause::kRelayout;
  // A scalar's casts are mostly conditions on their way to a branch, and not what a user asks about.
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
  if (!type || !llvm::all_of(type.getInputs(), isArray) || !llvm::all_of(type.getResults(), isArray) ||
      !kernel.getBody().hasOneBlock()) {
    failAt(kernel, ErrorKind::kInput, "a kernel needs one block, and a tpu.signature of static tensors");
  }
  return type;
}

}  // namespace tpusim::compiler
