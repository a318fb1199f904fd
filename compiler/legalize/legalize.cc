// The pass `tpu-legalize`, which rewrites casts and narrow arithmetic into what the chip has.
// Matmuls are handled in matmul.cc.
#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/legalize/composites.h"
#include "compiler/legalize/rewriter.h"
#include "compiler/legalize/support.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_LEGALIZEPASS
#include "compiler/common/passes.h.inc"

namespace {

using isa::Cause;
using isa::Feature;
using isa::Format;

auto hasFeature(std::optional<Feature> feature) {
  return [feature](const isa::Generation& chip) {
    return feature && chip.vpu.features.contains(*feature);
  };
}

/// Whether `op` reads its integer operands, or writes its integer result, as unsigned.
bool isUnsigned(Operation* op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return compare.getPredicate() >= arith::CmpIPredicate::ult;
  if (auto reduction = dyn_cast<vector::MultiDimReductionOp>(op)) {
    return llvm::is_contained({vector::CombiningKind::MINUI, vector::CombiningKind::MAXUI},
                              reduction.getKind());
  }
  return llvm::isa<arith::ExtUIOp, arith::UIToFPOp, arith::FPToUIOp, arith::DivUIOp, arith::RemUIOp,
                   arith::MinUIOp, arith::MaxUIOp, arith::ShRUIOp, math::CtPopOp,
                   math::CountLeadingZerosOp>(op);
}

/// Mosaic's error message for a cast that it can do only by way of 32 bits, when compat mode is
/// off. It always allows casts between integers.
const char* phraseForDetour(Operation* op) {
  if (llvm::isa<arith::ExtFOp>(op))
    return "Enable compatibility mode to support extension to non-f32.";
  if (llvm::isa<arith::TruncFOp>(op))
    return "Enable compatibility mode to support truncation from non-f32.";
  if (llvm::isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return "integer-to-float conversions can only happen on 32-bit values";
  if (llvm::isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return "float-to-integer conversions can only happen on 32-bit values";
  return nullptr;
}

void checkCast(Operation* op, Format from, Format to, const Policy& policy) {
  const std::string what = fmt::format("a cast from {} to {}", isa::nameOf(from), isa::nameOf(to));
  const auto isPlain = [](Format format) {
    return isa::bitsOf(format) == 32 || format == Format::kBf16;
  };
  if (to == Format::kE2m1 && !policy.chip.converts(Format::kF32, to)) {
    policy.permit(op,
                  {Evidence::kRefuses, what, "quantise outside the kernel",
                   "Conversion to 4-bit not supported before TPUv7", "",
                   [&](const isa::Generation& chip) { return chip.converts(Format::kF32, to); }});
  } else if ((!isPlain(from) || !isPlain(to)) &&
             !policy.chip.vpu.features.contains(Feature::kNarrowCasts)) {
    policy.permit(op, {Evidence::kMayDoIt, what, "cast outside the kernel", "Unsupported cast", "",
                       hasFeature(Feature::kNarrowCasts)});
  } else if (phraseForDetour(op) && !isOneStep(from, to, policy.chip)) {
    policy.permit(op, {Evidence::kDoesIt, what, "cast by way of 32 bits, a step at a time",
                       phraseForDetour(op), "",
                       [&](const isa::Generation& chip) { return isOneStep(from, to, chip); }});
  }
}

void legalizeCast(Operation* op, const Policy& policy) {
  const Value input = op->getOperand(0);
  const Type element = mlir::getElementTypeOrSelf(op->getResult(0));
  const auto [from, to] = formatsOfCast(op);
  if (llvm::isa<VectorType>(input.getType()) && !isMask(input.getType()) && !isMask(element)) {
    if (!op->hasAttr(tpu::kCauseAttr)) checkCast(op, from, to, policy);
    if (isOneStep(from, to, policy.chip)) return;
  } else if (isa::isFloat(from) == isa::isFloat(to)
                 ? !isNarrow(input.getType()) || !isNarrow(element)
                 : !isNarrow(input.getType()) && !isNarrow(element)) {
    return;
  }
  Rewriter rewriter(op, policy.chip, causeOf(op));
  rewriter.replaceWith(rewriter.convert(input, element, !isUnsigned(op)));
}

/// The feature that a chip needs for the real compiler to do `op` in its narrow type. Empty if no
/// chip is known to do so.
std::optional<Feature> featureFor(Operation* op, Format format) {
  if (llvm::isa<arith::SelectOp>(op)) return Feature::kPackedSelect;
  if (format == Format::kS16)
    return llvm::isa<arith::AddIOp>(op) ? Feature::kS16Add : Feature::kS16Arithmetic;
  if (format != Format::kBf16) return std::nullopt;
  if (llvm::isa<arith::CmpFOp, tpu::WeirdOp>(op)) return Feature::kBf16Compare;
  if (llvm::isa<arith::DivFOp>(op)) return Feature::kBf16Divide;
  const bool is_arithmetic =
      llvm::isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::MinimumFOp, arith::MaximumFOp>(
          op);
  return is_arithmetic ? Feature::kBf16Arithmetic : Feature::kBf16Functions;
}

/// Whether `op` only moves or masks bits, which works at any width.
bool isBitwise(Operation* op, Type data) {
  if (llvm::isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::BitcastOp, tpu::PackFieldsOp,
                tpu::UnpackFieldOp>(op))
    return true;
  if (llvm::isa<arith::SelectOp>(op)) return !llvm::isa<VectorType>(data) || isMask(data);
  return llvm::isa<arith::NegFOp, math::AbsFOp>(op) && llvm::isa<VectorType>(data) &&
         mlir::getElementTypeOrSelf(data).isBF16();
}

/// Mosaic's error message, if every version of it refuses this integer arithmetic because it is
/// narrow.
std::optional<std::string> refusalOfNarrow(Operation* op, Type data) {
  if (isMask(data) || op->hasAttr(tpu::kCauseAttr)) return std::nullopt;
  if (llvm::isa<VectorType>(data)) {
    if (!llvm::isa<arith::AddIOp>(op) || bitsOf(data, op) >= 16) return std::nullopt;
    return "Not implemented: Only vector<i16> and vector<i32> are supported";
  }
  if (!llvm::isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp, arith::DivUIOp,
                 arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::ShLIOp, arith::ShRSIOp,
                 arith::ShRUIOp, arith::MinSIOp, arith::MinUIOp, arith::MaxSIOp, arith::MaxUIOp>(
          op))
    return std::nullopt;
  return fmt::format("Not implemented: Only i32 {} is supported",
                     op->getName().getStringRef().str());
}

/// Decides how to do a narrow operation. Returns nothing if it runs as it is, and otherwise the
/// cause under which it is widened to 32 bits. If the real compiler keeps the narrow type and only
/// our model lacks the instruction, the widening counts as the kernel's own work.
std::optional<Cause> causeOfWidening(Operation* op, Type data, const Policy& policy) {
  const auto described = [&] {
    return fmt::format("{} on {}", op->getName().getStringRef().str(),
                       isa::nameOf(formatOf(data, op)));
  };
  const auto byHand = [&] {
    return fmt::format("widen the operands with {}",
                       astypeText(isa::wideFormat(formatOf(data, op))));
  };
  if (const std::optional<std::string> phrase = refusalOfNarrow(op, data)) {
    policy.permit(
        op, {Evidence::kRefuses, described(), byHand(), *phrase, "", hasFeature(std::nullopt)});
    return Cause::kCompat;
  }
  if (isBitwise(op, data)) return std::nullopt;
  if (!llvm::isa<VectorType>(data) || isMask(data) || llvm::isa<tpu::IotaOp>(op))
    return causeOf(op);
  const Format format = formatOf(data, op);
  const std::optional<Feature> feature = featureFor(op, format);
  const bool has_feature = feature && policy.chip.vpu.features.contains(*feature);
  if (has_feature && (feature == Feature::kBf16Arithmetic ||
                      (feature == Feature::kPackedSelect && isa::bitsOf(format) >= 8)))
    return std::nullopt;
  if (has_feature) return causeOf(op);
  if (format == Format::kBf16 && llvm::isa<vector::MultiDimReductionOp>(op))
    return Cause::kCompat;  // Widened even with the mode off.
  policy.permit(
      op, {feature && feature != Feature::kS16Arithmetic ? Evidence::kDoesIt : Evidence::kMayDoIt,
           described(), byHand(),
           "Compatibility mode disabled. Unsupported element type in elementwise op", "",
           hasFeature(feature)});
  return Cause::kCompat;
}

/// Does `op` in 32 bits and narrows its result, which rounds after each operation as the chip does.
void widenOperation(Operation* op, const Policy& policy) {
  const Type result = op->getResult(0).getType();
  const bool gives_mask = llvm::isa<arith::CmpIOp, arith::CmpFOp, tpu::WeirdOp>(op);
  const size_t first_data = llvm::isa<arith::SelectOp>(op) ? 1 : 0;
  const auto data = op->getOperands().drop_front(first_data);
  if (llvm::none_of(data.getTypes(), isNarrow) && (gives_mask || !isNarrow(result))) return;
  const Type narrow = data.empty() ? result : data.front().getType();
  const std::optional<Cause> cause = causeOfWidening(op, narrow, policy);
  if (!cause) return;

  const std::string rewrite = fmt::format("{} on {} in 32 bits", op->getName().getStringRef().str(),
                                          isa::nameOf(formatOf(narrow, op)));
  Rewriter rewriter(op, policy.chip, *cause, cause == Cause::kCompat ? rewrite : "");
  mlir::IRMapping wide;
  for (const Value operand : data) {
    if (!wide.contains(operand)) wide.map(operand, rewriter.widen(operand, !isUnsigned(op)));
  }
  Value value;
  if (llvm::isa<arith::DivFOp>(op) && llvm::isa<VectorType>(narrow)) {
    // The estimate of the reciprocal needs no refining, because no quotient of two narrow floats
    // lies close enough to a rounding tie for that to matter.
    const Value divisor = wide.lookup(op->getOperand(1));
    value = rewriter.make<tpu::ReciprocalOp>(divisor.getType(), divisor, /*approx=*/true);
    if (constantCodeOf(op->getOperand(0)) != isa::encode(formatOf(narrow, op), 1))
      value = rewriter.make<arith::MulFOp>(wide.lookup(op->getOperand(0)), value);
  } else {
    value = rewriter.clone(*op, wide)->getResult(0);
  }
  if (gives_mask) return rewriter.replaceWith(value);
  const Type element = mlir::getElementTypeOrSelf(result);
  value.setType(withElement(
      result, element.isInteger() ? Type(rewriter.getI32Type()) : rewriter.getF32Type()));
  if (llvm::isa<math::CountLeadingZerosOp>(op)) {
    const auto added =
        rewriter.getI32IntegerAttr(static_cast<int32_t>(32 - element.getIntOrFloatBitWidth()));
    value = rewriter.make<arith::SubIOp>(value, rewriter.constant(value.getType(), added));
  }
  rewriter.replaceWith(rewriter.narrow(value, element));
}

void legalize(func::FuncOp kernel, const Policy& policy) {
  kernel.walk([&](Operation* op) {
    checkSupport(op, policy);
    if (auto matmul = dyn_cast<tpu::MatmulOp>(op)) return legalizeMatmul(matmul, policy);
    if (auto reduction = dyn_cast<tpu::ReduceIndexOp>(op))
      return expandReduceIndex(reduction, policy.chip);
    if (auto roll = dyn_cast<tpu::RotateOp>(op)) return expandRoll(roll, policy.chip);
    if (auto gather = dyn_cast<tpu::GatherOp>(op)) return expandGather(gather, policy.chip);
    if (auto convert = dyn_cast<tpu::StochasticConvertOp>(op))
      return expandStochasticConvert(convert, policy);
    if (isNumericCast(op)) return legalizeCast(op, policy);
    if (llvm::isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
      const bool is_signed = llvm::isa<arith::IndexCastOp>(op);
      return op->setOperand(
          0, Rewriter(op, policy.chip, causeOf(op)).widen(op->getOperand(0), is_signed));
    }
    if (isElementwise(op) || llvm::isa<vector::MultiDimReductionOp, tpu::IotaOp>(op))
      widenOperation(op, policy);
  });
}

struct LegalizePass : impl::LegalizePassBase<LegalizePass> {
  using Base::Base;
  void runOnOperation() override {
    const auto run = [&](func::FuncOp kernel, const isa::Generation& chip) {
      legalize(kernel, Policy(kernel, chip, compatNamed(compat)));
    };
    if (mlir::failed(forEachKernel(getOperation(), device, run))) signalPassFailure();
  }
};

}  // namespace
}  // namespace tpusim::compiler
