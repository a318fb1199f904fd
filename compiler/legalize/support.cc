#include "compiler/legalize/support.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"

namespace tpusim::compiler {
namespace {

using isa::Feature;

/// Refuses an operation that no generation supports.
void refuseEverywhere(Operation* op, const Policy& policy, const std::string& phrase,
                      const std::string& what, const std::string& by_hand) {
  policy.permit(op, {Evidence::kRefuses, what, by_hand, phrase, "",
                     [](const isa::Generation& /*chip*/) { return false; }});
}

void warnWithout(Feature feature, Operation* op, const isa::Generation& chip, const char* what) {
  if (chip.vpu.features.contains(feature)) return;
  warnAt(op, kMayRefuse,
         fmt::format("the real compiler is not known to support {} on {}", what, chip.name));
}

void checkGather(tpu::GatherOp gather, const Policy& policy) {
  if (gather.getDimensions().size() != 1) return;
  const VectorType source = gather.getSource().getType();
  const int64_t back = source.getRank() - gather.getDimensions()[0];
  const auto gathersRows = [](const isa::Generation& chip) {
    return chip.vpu.features.contains(Feature::kSublaneGather);
  };
  if (back == 2 && !gathersRows(policy.chip)) {
    policy.permit(gather, {Evidence::kRefuses, "a gather along rows",
                           "transpose the operands, and gather along their last axis",
                           "Sublane gather not supported by this TPU generation", "", gathersRows});
  }
  const int64_t held =
      back == 1 ? isa::TensorCore::kLanes : policy.chip.sublanes * 32 / bitsOf(source, gather);
  if (source.getShape().end()[-back] > held) {
    refuseEverywhere(
        gather, policy, "Not implemented: Multiple source vregs along gather dimension",
        fmt::format("a gather from more than {} elements", held),
        fmt::format("gather from {} at a time, and choose among the results with jnp.where", held));
  }
}

void checkStrides(Operation* op, ArrayRef<int32_t> strides, VectorType type, const Policy& policy) {
  const auto skips = [&](size_t back) {
    return back <= strides.size() && std::cmp_less_equal(back, type.getRank()) &&
           strides.end()[-back] != 1 && type.getShape().end()[-back] > 1;
  };
  if (skips(1)) {
    return refuseEverywhere(op, policy, "Not implemented: Stride on last dim is not 1",
                            "a stride along the last axis",
                            "transpose the array outside the kernel, and stride over its rows");
  }
  if (bitsOf(type, op) == 32) return;
  const std::string phrase = fmt::format("Strided {} with non 32-bit data",
                                         llvm::isa<tpu::StridedLoadOp>(op) ? "load" : "store");
  if (skips(2)) {
    return refuseEverywhere(
        op, policy, "Not implemented: " + phrase, "a stride over rows that share a word",
        "keep the data in 32 bits, or give the rows that you skip an axis of their own");
  }
  mayRefuse(op, phrase, "Index each part by itself");
}

void checkRoll(tpu::RotateOp roll, const isa::Generation& chip) {
  const int64_t back = roll.getType().getRank() - roll.getDimension();
  if (constantCodeOf(roll.getAmount()) || back > 2) return;
  if (roll.getType().getShape().end()[-back] %
          (back == 1 ? isa::TensorCore::kLanes : chip.sublanes) !=
      0)
    mayRefuse(roll, "unsupported unaligned shape",
              "Pad the axis to whole vregs, or roll by a constant");
}

/// A multi-pass precision splits an f32 operand into terms, so it needs an operand of that type.
void checkPrecision(tpu::MatmulOp matmul, const Policy& policy) {
  const Type lhs = matmul.getLhs().getType().getElementType();
  const Type rhs = matmul.getRhs().getType().getElementType();
  const tpu::Precision precision = matmul.getPrecision().value_or(tpu::Precision::bf16);
  if (precision == tpu::Precision::bf16 || lhs.isF32() || rhs.isF32()) return;
  const std::string remedy = "leave out `precision`: these products are exact without it";
  if (precision == tpu::Precision::fp32 && lhs.isBF16()) {
    refuseEverywhere(matmul, policy, "Bad lhs type in tpu.matmul",
                     "a matmul of bf16 at the highest precision", remedy);
  } else {
    mayRefuse(matmul, "Bad lhs type in tpu.matmul", "To be safe, " + remedy);
  }
}

void checkMaskReshape(vector::ShapeCastOp reshape) {
  const Shape from = shapeOf(reshape.getSource().getType());
  const Shape to = shapeOf(reshape.getType());
  if (isMask(reshape.getType()) && !from.empty() && !to.empty() && from.back() != to.back())
    mayRefuse(reshape, "unsupported shape cast",
              "Cast the booleans to a number before reshaping them");
}

}  // namespace

void checkSupport(Operation* op, const Policy& policy) {
  if (!op->getParentOfType<tpu::BodyOp>()) return;
  const isa::Generation& chip = policy.chip;
  const auto hasInt2 = [](Value value) { return mlir::getElementTypeOrSelf(value).isInteger(2); };
  if (isNumericCast(op) && (hasInt2(op->getOperand(0)) || hasInt2(op->getResult(0))))
    warnWithout(Feature::kInt2, op, chip, "2-bit integers");
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](tpu::RandomBitsOp) {
        warnAt(op, "random-bits-differ",
               "the chip's generator is not public, so these are good random bits, but not the "
               "ones that a TPU gives");
      })
      .Case([&](tpu::RequestPStateOp) {
        warnAt(op, "p-state-ignored",
               fmt::format("the kernel asks for another clock frequency, and is timed at {} GHz "
                           "all the same. A device file can set core.clock_ghz",
                           chip.clock_ghz));
      })
      .Case([&](tpu::EnqueueDmaOp) {
        warnWithout(Feature::kExplicitCopies, op, chip, "a kernel's own copies");
      })
      .Case([&](tpu::ReduceIndexOp reduction) {
        if (reduction.getInput().getType().getElementType().isBF16())
          warnWithout(Feature::kBf16Functions, op, chip, "argmax and argmin of bf16");
      })
      .Case([&](tpu::GatherOp gather) { checkGather(gather, policy); })
      .Case([&](tpu::StridedLoadOp load) {
        checkStrides(op, load.getStrides(), load.getType(), policy);
      })
      .Case([&](tpu::StridedStoreOp store) {
        checkStrides(op, store.getStrides(), store.getValue().getType(), policy);
      })
      .Case([&](tpu::RotateOp roll) { checkRoll(roll, chip); })
      .Case([&](tpu::MatmulOp matmul) { checkPrecision(matmul, policy); })
      .Case([&](vector::ShapeCastOp reshape) { checkMaskReshape(reshape); });
}

}  // namespace tpusim::compiler
