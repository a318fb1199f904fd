#include "compiler/import/newer_operations.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/import/subcores.h"

namespace tpusim::compiler {
namespace {

constexpr StringRef kSegments = "operandSegmentSizes";

/// The newer wait has all the operands of the copy that it waits for, and a flag that says which
/// end it waits for.
bool replaceWait(ImplicitLocOpBuilder& b, Operation* wait) {
  const auto segments = wait->getAttrOfType<mlir::DenseI32ArrayAttr>(kSegments);
  const auto for_target = wait->getAttrOfType<mlir::BoolAttr>("wait_target");
  if (!segments || segments.size() < 6 || !for_target) return false;
  SmallVector<Value> parts;
  ValueRange rest = wait->getOperands();
  for (const int32_t size : segments.asArrayRef()) {
    if (size < 0 || size > 1 || std::cmp_greater(size, rest.size())) return false;
    parts.push_back(size == 1 ? rest.front() : nullptr);
    rest = rest.drop_front(size);
  }
  // The operands are the source, its semaphore, the target and its semaphore.
  const size_t own = for_target.getValue() ? 2 : 0;
  if (!parts[0] || !parts[2]) return false;
  if (!parts[own + 1]) {
    if (!for_target.getValue() || !isInSubcoreFunction(wait)) return false;
    tpu::WaitPushesOp::create(b);
    return true;
  }
  tpu::WaitDmaOp::create(b, parts[own + 1], parts[2 - own], parts[own], parts[4], parts[5]);
  return true;
}

/// A subcore's loads and stores have a name for each form. Those that expand or compress are the
/// older operations with a mask, and `tpu.load` and `tpu.store` are those without.
bool replaceSubcoreAccess(ImplicitLocOpBuilder& b, Operation* op, StringRef name) {
  const bool is_masked =
      llvm::is_contained({"tpu.expand_load_vreg", "tpu.vector_expand_load",
                          "tpu.compress_store_vreg", "tpu.vector_compress_store"},
                         name);
  if (!is_masked && name != "tpu.load" && name != "tpu.store") return false;
  const bool stores = op->getNumResults() == 0;
  const ValueRange operands = op->getOperands();
  if (!isInSubcoreFunction(op) || operands.size() < 3 - (stores ? 0 : 1)) return false;
  const Value base = operands[stores ? 1 : 0];
  const auto indices =
      llvm::filter_to_vector(operands, [](Value value) { return value.getType().isIndex(); });
  const Value mask = is_masked ? operands.back() : Value();
  const mlir::DenseI32ArrayAttr strides = b.getDenseI32ArrayAttr({});
  if (stores) {
    tpu::VectorStoreOp::create(b, operands[0], base, indices, strides, mask,
                               op->getAttrOfType<mlir::BoolAttr>("add"));
  } else {
    op->getResult(0).replaceAllUsesWith(
        tpu::VectorLoadOp::create(b, op->getResult(0).getType(), base, indices, strides, mask));
  }
  return true;
}

Value logisticOf(ImplicitLocOpBuilder& b, Value x) {
  const Value one = arith::ConstantOp::create(b, b.getOneAttr(x.getType()));
  const Value growth = math::ExpOp::create(b, arith::NegFOp::create(b, x));
  return arith::DivFOp::create(b, one, arith::AddFOp::create(b, one, growth));
}

/// The newer argmax may keep the reduced axis in its result, and gives 16-bit indices for bf16.
Value reduceIndex(ImplicitLocOpBuilder& b, Operation* op) {
  const auto input = dyn_cast<VectorType>(op->getOperand(0).getType());
  auto type = dyn_cast<VectorType>(op->getResult(0).getType());
  const auto axis = op->getAttrOfType<mlir::IntegerAttr>("axis");
  if (!input || !type || !axis || axis.getValue().uge(input.getRank())) return nullptr;
  // Our dialect's operation needs at least one axis that is not reduced.
  Value source = op->getOperand(0);
  SmallVector<int64_t> shape(input.getShape());
  auto reduced = static_cast<int32_t>(axis.getValue().getZExtValue());
  if (input.getRank() == 1) {
    shape.insert(shape.begin(), 1);
    source = vector::ShapeCastOp::create(b, VectorType::get(shape, input.getElementType()), source);
    ++reduced;
  }
  shape.erase(shape.begin() + reduced);
  const VectorType plain = VectorType::get(shape, b.getI32Type());
  if (type == plain && input.getRank() > 1) return nullptr;
  mlir::NamedAttrList attributes(op->getAttrs());
  attributes.set("axis", b.getI32IntegerAttr(reduced));
  Value found = tpu::ReduceIndexOp::create(b, plain, source, attributes.getAttrs());
  found = vector::ShapeCastOp::create(b, type.clone(b.getI32Type()), found);
  return type.getElementType().isInteger(32) ? found : arith::TruncIOp::create(b, type, found);
}

/// Shared VMEM is made of the vector subcores' own, in stripes along the last axis. This is the
/// running subcore's stripe.
Value ownStripeOf(ImplicitLocOpBuilder& b, Operation* op) {
  Operation* function = op;
  while (isInSubcoreFunction(function->getParentOp())) function = function->getParentOp();
  const auto type = dyn_cast<MemRefType>(op->getResult(0).getType());
  if (function == op || !type || type.getRank() == 0 || !type.hasStaticShape()) return nullptr;
  // The function's first two arguments are the SparseCore and the subcore.
  const auto indices = function->getRegion(0).getArguments();
  if (indices.size() < 2 || !indices[1].getType().isInteger(32)) return nullptr;
  const auto number = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(b, b.getI32IntegerAttr(static_cast<int32_t>(value)));
  };
  SmallVector<Value> starts(type.getRank(), number(0));
  starts.back() = arith::MulIOp::create(b, indices[1], number(type.getShape().back()));
  return tpu::SliceOp::create(b, type, op->getOperand(0), starts, ValueRange());
}

Value replacementOfUnary(ImplicitLocOpBuilder& b, Operation* op, StringRef name) {
  const Value input = op->getOperand(0);
  const Type type = op->getResult(0).getType();
  // An annotation only helps the real compiler to schedule, so it is dropped.
  if (name == "tpu.annotate" && input.getType() == type) return input;
  if (name == "tpu.reshape") return vector::ShapeCastOp::create(b, type, input);
  if (name == "tpu.shared_memref_slice") return ownStripeOf(b, op);
  if (name == "tpu.reduce_index") return reduceIndex(b, op);
  const Type element = llvm::isa<VectorType>(type) ? mlir::getElementTypeOrSelf(type) : type;
  if (name == "tpu.logistic" && element.isFloat() && input.getType() == type)
    return logisticOf(b, input);
  return nullptr;
}

}  // namespace

bool replaceNewerOperation(Operation* stable, StringRef name) {
  ImplicitLocOpBuilder b(stable->getLoc(), stable);
  if (name == "tpu.wait_dma") {
    if (stable->getNumResults() != 0 || !replaceWait(b, stable)) return false;
  } else if (!replaceSubcoreAccess(b, stable, name)) {
    const bool is_unary = stable->getNumOperands() == 1 && stable->getNumResults() == 1;
    const Value replacement = is_unary ? replacementOfUnary(b, stable, name) : nullptr;
    if (!replacement) return false;
    stable->getResult(0).replaceAllUsesWith(replacement);
  }
  stable->erase();
  return true;
}

}  // namespace tpusim::compiler
