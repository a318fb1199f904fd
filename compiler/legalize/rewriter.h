// Builds the operations that replace an illegal one, and marks each with its cause.
#pragma once

#include "compiler/legalize/policy.h"

namespace tpusim::compiler {

class Rewriter : public ImplicitLocOpBuilder {
 public:
  /// `rewrite` says what compat mode is doing, if that is the cause.
  Rewriter(Operation* op, const isa::Generation& chip, isa::Cause cause, std::string rewrite = "")
      : ImplicitLocOpBuilder(op->getLoc(), op),
        chip(chip),
        op_(op),
        cause_(cause),
        rewrite_(std::move(rewrite)) {}

  template <typename Op, typename... Args>
  Value make(Args&&... args) {
    Operation* made = Op::create(*this, std::forward<Args>(args)...);
    made->setAttr(tpu::kCauseAttr, getStringAttr(isa::nameOf(cause_)));
    if (!rewrite_.empty()) made->setAttr(tpu::kRewriteAttr, getStringAttr(rewrite_));
    return made->getResult(0);
  }

  /// A constant of `type`, be it a scalar or a vector.
  Value constant(Type type, mlir::TypedAttr element);
  /// Widens a value to 32 bits, exactly.
  Value widen(Value value, bool is_signed);
  /// Narrows a 32-bit value to `element`. Both must be floats, or both integers.
  Value narrow(Value value, Type element);
  /// Builds any cast, in steps that the chip has. `is_signed` applies to the integer side or, if
  /// both sides are integers, to the source.
  Value convert(Value value, Type element, bool is_signed);

  void replaceWith(Value value) {
    op_->getResult(0).replaceAllUsesWith(value);
    op_->erase();
  }

  const isa::Generation& chip;

 private:
  Value clampTo(Value real, int bits, bool is_signed);

  Operation* op_;
  isa::Cause cause_;
  std::string rewrite_;
};

/// Whether a scalar or a vector has elements of fewer than 32 bits. Masks count.
bool isNarrow(Type type);
/// Whether a cast between two formats is a single step. That is a cast that the chip has, or one
/// between a narrow format and the 32-bit format of the same kind, which the lowering emulates if
/// it must.
bool isOneStep(isa::Format from, isa::Format to, const isa::Generation& chip);

void legalizeMatmul(tpu::MatmulOp matmul, const Policy& policy);

}  // namespace tpusim::compiler
