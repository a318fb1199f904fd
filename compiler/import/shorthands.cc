#include "compiler/import/shorthands.h"

#include <limits>

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "isa/limits.h"

namespace tpusim::compiler {
namespace {

/// A constant of 32-bit integers in the shape of `like`.
Value wordsLike(ImplicitLocOpBuilder& b, Value like, uint32_t word) {
  const mlir::TypedAttr element = b.getI32IntegerAttr(static_cast<int32_t>(word));
  const auto vector = dyn_cast<VectorType>(withElement(like.getType(), b.getI32Type()));
  return arith::ConstantOp::create(
      b, vector ? mlir::TypedAttr(mlir::DenseElementsAttr::get(vector, element)) : element);
}

Value expandRepeat(ImplicitLocOpBuilder& b, tpu::RepeatOp repeat) {
  const VectorType input = repeat.getInput().getType();
  SmallVector<int64_t> shape(input.getShape());
  if (repeat.getDimension() < shape.size()) shape[repeat.getDimension()] *= repeat.getTimes();
  if (repeat.getDimension() >= shape.size() || ArrayRef(shape) != repeat.getType().getShape() ||
      input.getElementType() != repeat.getType().getElementType())
    failAt(repeat, ErrorKind::kInput, "the result is not the operand, repeated");
  if (repeat.getTimes() == 1) return repeat.getInput();
  const SmallVector<Value> copies(repeat.getTimes(), repeat.getInput());
  return tpu::ConcatenateOp::create(b, repeat.getType(), copies, repeat.getDimension());
}

/// As `lax.reduce_precision`: it rounds to nearest even, and then overflows to infinity or flushes
/// to zero. The work is done on the bits of f32, which holds every narrower float exactly.
Value expandReducePrecision(ImplicitLocOpBuilder& b, tpu::ReducePrecisionOp op) {
  constexpr uint32_t kMantissa = std::numeric_limits<float>::digits - 1;
  constexpr uint32_t kBias = std::numeric_limits<float>::max_exponent - 1;
  constexpr uint32_t kInfinity = (2 * kBias + 1) << kMantissa;
  const Type element = mlir::getElementTypeOrSelf(op.getType());
  if (!element.isF32() && !element.isBF16()) unsupportedOperation(op);
  const Type reals = withElement(op.getType(), b.getF32Type());
  const Value x = element.isF32() ? op.getInput() : arith::ExtFOp::create(b, reals, op.getInput());
  const auto word = [&](uint32_t value) { return wordsLike(b, x, value); };

  Value bits = arith::BitcastOp::create(b, withElement(reals, b.getI32Type()), x);
  if (op.getMantissaBits() < kMantissa) {
    const uint32_t dropped = kMantissa - op.getMantissaBits();
    const Value is_odd =
        arith::AndIOp::create(b, arith::ShRUIOp::create(b, bits, word(dropped)), word(1));
    const Value bias = arith::AddIOp::create(b, is_odd, word(isa::lowBits(int(dropped)) / 2));
    bits = arith::AndIOp::create(b, arith::AddIOp::create(b, bits, bias),
                                 word(~isa::lowBits(int(dropped))));
  }
  if (op.getExponentBits() < 8) {
    using enum arith::CmpIPredicate;
    const uint32_t own_bias = (1U << (op.getExponentBits() - 1)) - 1;
    const Value exponent = arith::AndIOp::create(b, bits, word(kInfinity));
    const Value zero = arith::AndIOp::create(b, bits, word(isa::kSignBit));
    const Value overflows =
        arith::CmpIOp::create(b, sgt, exponent, word((kBias + own_bias) << kMantissa));
    const Value underflows =
        arith::CmpIOp::create(b, sle, exponent, word((kBias - own_bias) << kMantissa));
    bits =
        arith::SelectOp::create(b, overflows, arith::OrIOp::create(b, zero, word(kInfinity)), bits);
    bits = arith::SelectOp::create(b, underflows, zero, bits);
  }
  const Value is_nan = arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, x, x);
  const Value result =
      arith::SelectOp::create(b, is_nan, x, arith::BitcastOp::create(b, reals, bits));
  return element.isF32() ? result : arith::TruncFOp::create(b, op.getType(), result);
}

/// The low and the high word of a product, from four products of 16-bit halves.
SmallVector<Value> expandWideProduct(ImplicitLocOpBuilder& b, Operation* op) {
  const Value x = op->getOperand(0);
  const Value y = op->getOperand(1);
  if (!mlir::getElementTypeOrSelf(x).isInteger(32)) unsupportedOperation(op);
  const auto low = [&](Value v) -> Value {
    return arith::AndIOp::create(b, v, wordsLike(b, x, 0xffff));
  };
  const auto high = [&](Value v) -> Value {
    return arith::ShRUIOp::create(b, v, wordsLike(b, x, 16));
  };
  const auto add = [&](Value l, Value r) -> Value { return arith::AddIOp::create(b, l, r); };
  const auto times = [&](Value l, Value r) -> Value { return arith::MulIOp::create(b, l, r); };

  const Value lowest = times(low(x), low(y));
  const Value first = add(times(high(x), low(y)), high(lowest));
  const Value second = add(times(low(x), high(y)), low(first));
  Value upper = add(add(times(high(x), high(y)), high(first)), high(second));
  if (llvm::isa<arith::MulSIExtendedOp>(op)) {
    // Read as unsigned, a negative factor is 2^32 too large, which adds the other to the high word.
    for (const auto& [factor, other] : {std::pair(x, y), {y, x}}) {
      const Value sign = arith::ShRSIOp::create(b, factor, wordsLike(b, x, 31));
      upper = arith::SubIOp::create(b, upper, arith::AndIOp::create(b, sign, other));
    }
  }
  return {times(x, y), upper};
}

/// Plain allocations, each marked with its union and its group.
SmallVector<Value> expandUnion(ImplicitLocOpBuilder& b, tpu::AllocaUnionOp op, int32_t number) {
  SmallVector<Value> members;
  for (const auto [group, size] : llvm::enumerate(op.getGroupSizes())) {
    for (int32_t i = 0; i < size && members.size() < op->getNumResults(); ++i) {
      auto member =
          memref::AllocaOp::create(b, cast<MemRefType>(op->getResult(members.size()).getType()));
      member->setAttr(tpu::kUnionAttr,
                      b.getDenseI32ArrayAttr({number, static_cast<int32_t>(group)}));
      members.push_back(member);
    }
  }
  if (members.size() != op->getNumResults())
    failAt(op, ErrorKind::kInput, "the sizes of a union's groups must add up to its results");
  return members;
}

/// Unrolls by `factor`. A new loop in front of `loop` does `factor` iterations at a time, and
/// `loop` is left with the remainder.
void unroll(scf::ForOp loop, int64_t factor) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  const auto number = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(b, b.getIntegerAttr(loop.getStep().getType(), value));
  };
  const Value first = loop.getLowerBound();
  const Value stride = b.createOrFold<arith::MulIOp>(loop.getStep(), number(factor));
  const Value length = b.createOrFold<arith::MaxSIOp>(
      b.createOrFold<arith::SubIOp>(loop.getUpperBound(), first), number(0));
  const Value end = b.createOrFold<arith::AddIOp>(
      first, b.createOrFold<arith::MulIOp>(b.createOrFold<arith::DivSIOp>(length, stride), stride));
  const auto body = [&](mlir::OpBuilder& inner, mlir::Location at, Value index, ValueRange given) {
    SmallVector<Value> carried(given);
    for (int64_t trip = 0; trip < factor; ++trip) {
      if (trip > 0) index = arith::AddIOp::create(inner, at, index, loop.getStep());
      mlir::IRMapping values;
      values.map(loop.getInductionVar(), index);
      values.map(loop.getRegionIterArgs(), carried);
      for (Operation& op : loop.getBody()->without_terminator()) inner.clone(op, values);
      carried = llvm::map_to_vector(loop.getYieldedValues(),
                                    [&](Value value) { return values.lookupOrDefault(value); });
    }
    scf::YieldOp::create(inner, at, carried);
  };
  auto unrolled = scf::ForOp::create(b, first, end, stride, loop.getInitArgs(), body);
  loop.setLowerBound(end);
  loop.getInitArgsMutable().assign(unrolled.getResults());
}

void unrollIfMarked(scf::ForOp loop, StringRef mark) {
  const auto factor = llvm::dyn_cast_or_null<mlir::IntegerAttr>(loop->removeAttr(mark));
  if (!factor || factor.getValue().ule(1)) return;
  int64_t operations = 0;
  loop.walk([&](Operation* /*op*/) { ++operations; });
  if (factor.getValue().ugt(limits::kUnrolledOperations / operations)) {
    failAt(loop, ErrorKind::kUnsupported,
           fmt::format("this loop unrolls to more than {} operations, which is tpusim's limit.",
                       limits::kUnrolledOperations));
  }
  unroll(loop, static_cast<int64_t>(factor.getValue().getZExtValue()));
}

}  // namespace

void expandShorthands(ModuleOp module) {
  int32_t unions = 0;
  module.walk([&](Operation* op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    const auto replaceWith = [&](ValueRange values) {
      op->replaceAllUsesWith(values);
      op->erase();
    };
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](tpu::ConvOp conv) { replaceWith(expandConvolution(b, conv)); })
        .Case([&](tpu::RepeatOp repeat) { replaceWith(expandRepeat(b, repeat)); })
        .Case([&](tpu::ReducePrecisionOp round) { replaceWith(expandReducePrecision(b, round)); })
        .Case<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(
            [&](Operation* product) { replaceWith(expandWideProduct(b, product)); })
        .Case([&](tpu::AllocaUnionOp alloca) { replaceWith(expandUnion(b, alloca, unions++)); })
        .Case([](scf::ForOp loop) {
          // The first attribute asks for an unrolling that older JAX did itself. The second comes
          // from `plsc.parallel_loop`.
          for (const StringRef mark : {"tpu.late_unroll", "sc.loop_unroll_factor"})
            unrollIfMarked(loop, mark);
        });
  });
}

}  // namespace tpusim::compiler
