// Builds the operations that replace one, and marks each with the reason for it.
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
  /// The same numbers in 32 bits.
  Value widen(Value value, bool is_signed);
  /// From 32 bits to `element`, of the same kind.
  Value narrow(Value value, Type element);
  /// Any cast, in steps that the chip has. `is_signed` is about the integer side, or the source.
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
/// Whether a cast of a vector between the formats is one step: one to or from 32 bits of the same
/// kind, which the lowering emulates if it must, or else one that the chip has.
bool isOneStep(isa::Format from, isa::Format to, const isa::Generation& chip);

void legalizeMatmul(tpu::MatmulOp matmul, const Policy& policy);

}  // namespace tpusim::compiler
