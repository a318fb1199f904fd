// Shorthand for the i32 arithmetic of the grid pipeline, and of generated kernels.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Folds as it builds, so a window that never moves or is never clipped leaves no trace.
class ScalarBuilder : public ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Value number(int64_t value) {
    return arith::ConstantOp::create(*this, getI32IntegerAttr(static_cast<int32_t>(value)));
  }
  Value truth(bool value) { return arith::ConstantOp::create(*this, getBoolAttr(value)); }

  Value add(Value a, Value b) { return createOrFold<arith::AddIOp>(a, b); }
  Value sub(Value a, Value b) { return createOrFold<arith::SubIOp>(a, b); }
  Value mul(Value a, Value b) { return createOrFold<arith::MulIOp>(a, b); }
  Value min(Value a, Value b) { return createOrFold<arith::MinSIOp>(a, b); }
  Value max(Value a, Value b) { return createOrFold<arith::MaxSIOp>(a, b); }
  Value both(Value a, Value b) { return createOrFold<arith::AndIOp>(a, b); }
  Value either(Value a, Value b) { return createOrFold<arith::OrIOp>(a, b); }
  Value negate(Value a) { return createOrFold<arith::XOrIOp>(a, truth(true)); }
  Value equal(Value a, Value b) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, a, b);
  }
  Value differ(Value a, Value b) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ne, a, b);
  }
  Value select(Value condition, Value yes, Value no) {
    return createOrFold<arith::SelectOp>(condition, yes, no);
  }
  Value asNumber(Value condition) { return createOrFold<arith::ExtUIOp>(getI32Type(), condition); }

  /// Builds `action` so that it runs only if `condition` holds. Returns its value, or else zero.
  Value when(Value condition, llvm::function_ref<Value()> action) {
    const Value zero = number(0);
    auto branch = scf::IfOp::create(*this, getI32Type(), condition, /*withElseRegion=*/true);
    const InsertionGuard guard(*this);
    setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(*this, action());
    setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(*this, zero);
    return branch.getResult(0);
  }
};

}  // namespace tpusim::compiler
