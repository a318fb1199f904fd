// `tpu-legalize`, apart from matmuls.
#include "compiler/diagnostics.h"
#include "compiler/legalize/rewriter.h"
#include "compiler/passes.h"
#include "compiler/types.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_LEGALIZEPASS
#include "compiler/passes.h.inc"

namespace {

using isa::Cause;

/// Whether `op` reads its integer operands, or writes its integer result, as unsigned.
bool isUnsigned(Operation* op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) return compare.getPredicate() >= arith::CmpIPredicate::ult;
  if (auto reduction = dyn_cast<vector::MultiDimReductionOp>(op)) {
    return llvm::is_contained({vector::CombiningKind::MINUI, vector::CombiningKind::MAXUI}, reduction.getKind());
  }
  return llvm::isa<arith::ExtUIOp, arith::UIToFPOp, arith::FPToUIOp, arith::DivUIOp, arith::RemUIOp,
                   arith::MinUIOp, arith::MaxUIOp, arith::ShRUIOp, math::CtPopOp,
                   math::CountLeadingZerosOp>(op);
}

void legalizeCast(Operation* op, const isa::Generation& chip) {
  const Value input = op->getOperand(0);
  const Type element = mlir::getElementTypeOrSelf(op->getResult(0));
  const int narrow_sides = (isNarrow(input.getType()) ? 1 : 0) + (isNarrow(element) ? 1 : 0);
  const bool changes_kind = llvm::isa<arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(op);
  if (narrow_sides <= (changes_kind ? 0 : 1) || widensDirectly(input, element, !isUnsigned(op), chip)) return;
  Rewriter rewriter(op, chip, causeOf(op));
  rewriter.replaceWith(rewriter.convert(input, element, !isUnsigned(op)));
}

/// Whether the chip does `op` on packed elements, or on masks, as they are.
bool worksNarrow(Operation* op, const isa::Generation& chip) {
  const Type type = op->getResult(0).getType();
  const bool is_vector = llvm::isa<VectorType>(type);
  if (llvm::isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::BitcastOp>(op)) return true;
  if (llvm::isa<arith::SelectOp>(op)) return !is_vector || bitsOf(type, op) >= 8;
  if (!is_vector || !mlir::getElementTypeOrSelf(type).isBF16()) return false;
  return llvm::isa<arith::NegFOp, math::AbsFOp>(op) ||
         (chip.vpu.bf16_arithmetic &&
          llvm::isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::MinimumFOp, arith::MaximumFOp>(op));
}

/// Does `op` in 32 bits and narrows its result, which rounds after each operation as the chip does.
void widenOperation(Operation* op, const isa::Generation& chip) {
  const Type result = op->getResult(0).getType();
  const bool gives_mask = llvm::isa<arith::CmpIOp, arith::CmpFOp, tpu::WeirdOp>(op);
  const size_t first_data = llvm::isa<arith::SelectOp>(op) ? 1 : 0;
  const auto data = op->getOperands().drop_front(first_data);
  if (llvm::none_of(data.getTypes(), isNarrow) && (gives_mask || !isNarrow(result))) return;
  if (worksNarrow(op, chip)) return;

  Rewriter rewriter(op, chip, Cause::kCompat);
  mlir::IRMapping wide;
  for (const Value operand : data) {
    if (!wide.contains(operand)) wide.map(operand, rewriter.widen(operand, !isUnsigned(op)));
  }
  Value value = rewriter.clone(*op, wide)->getResult(0);
  if (gives_mask) return rewriter.replaceWith(value);
  const Type element = mlir::getElementTypeOrSelf(result);
  value.setType(withElement(result, element.isInteger() ? Type(rewriter.getI32Type()) : rewriter.getF32Type()));
  if (llvm::isa<math::CountLeadingZerosOp>(op)) {
    const auto added = rewriter.getI32IntegerAttr(static_cast<int32_t>(32 - element.getIntOrFloatBitWidth()));
    value = rewriter.make<arith::SubIOp>(value, rewriter.constant(value.getType(), added));
  }
  rewriter.replaceWith(rewriter.narrow(value, element));
}

void legalize(func::FuncOp kernel, const isa::Generation& chip) {
  kernel.walk([&](Operation* op) {
    if (auto matmul = dyn_cast<tpu::MatmulOp>(op)) return legalizeMatmul(matmul, chip);
    if (isNumericCast(op)) return legalizeCast(op, chip);
    if (llvm::isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
      const bool is_signed = llvm::isa<arith::IndexCastOp>(op);
      return op->setOperand(0, Rewriter(op, chip, causeOf(op)).widen(op->getOperand(0), is_signed));
    }
    if (isElementwise(op) || llvm::isa<vector::MultiDimReductionOp, tpu::IotaOp>(op)) widenOperation(op, chip);
  });
}

struct LegalizePass : impl::LegalizePassBase<LegalizePass> {
  using Base::Base;
  void runOnOperation() override {
    if (mlir::failed(forEachKernel(getOperation(), device, legalize))) signalPassFailure();
  }
};

}  // namespace
}  // namespace tpusim::compiler
