#include "compiler/mx/code_check.h"

#include "compiler/common/types.h"

namespace tpusim::compiler {
namespace {

using enum arith::CmpIPredicate;

constexpr int kFractionBits = 23;
constexpr uint32_t kSmallestNormal = 1U << kFractionBits;

/// The lowest and the highest nonzero code, as scalars. If all codes are 0, `low` is above 255 and
/// `high` is 0, which passes every test.
struct Extremes {
  Value low;
  Value high;
};

Value constantLike(ImplicitLocOpBuilder& b, Value like, uint32_t word) {
  const mlir::TypedAttr number = b.getI32IntegerAttr(static_cast<int32_t>(word));
  const auto vector = dyn_cast<VectorType>(like.getType());
  return arith::ConstantOp::create(
      b, vector ? cast<mlir::TypedAttr>(mlir::DenseElementsAttr::get(vector, number)) : number);
}

template <typename Op>
Value apply(ImplicitLocOpBuilder& b, Value value, uint32_t word) {
  return Op::create(b, value, constantLike(b, value, word));
}

Value compare(ImplicitLocOpBuilder& b, arith::CmpIPredicate predicate, Value value, uint32_t word) {
  return arith::CmpIOp::create(b, predicate, value, constantLike(b, value, word));
}

/// Whether the operands, which are views of one source, together cover each of its elements exactly
/// once.
bool tileTheirSource(ArrayRef<const MxOperand*> operands) {
  const auto overlap = [](const VectorView& a, const VectorView& b) {
    return llvm::all_of(llvm::zip(a.start, a.extent(), b.start, b.extent()), [](const auto& axis) {
      const auto [a_start, a_size, b_start, b_size] = axis;
      return a_start < b_start + b_size && b_start < a_start + a_size;
    });
  };
  int64_t elements = 0;
  for (const auto [i, operand] : llvm::enumerate(operands)) {
    for (const MxOperand* other : operands.take_front(i)) {
      if (overlap(operand->ranged, other->ranged)) return false;
    }
    elements += product(operand->ranged.extent());
  }
  return elements == product(shapeOf(operands[0]->ranged.source.getType()));
}

/// Words whose top nine bits are the code, or for a negative scale more than any code.
Value codeWords(ImplicitLocOpBuilder& b, Value floats, const MxOperand& operand) {
  if (!mlir::getElementTypeOrSelf(floats).isF32())
    floats = arith::ExtFOp::create(b, withElement(floats.getType(), b.getF32Type()), floats);
  const Value bits =
      arith::BitcastOp::create(b, withElement(floats.getType(), b.getI32Type()), floats);
  if (!operand.isScaled()) return apply<arith::AndIOp>(b, bits, ~isa::kSignBit);
  if (operand.is_power_of_two) return bits;
  const Value has_fraction = arith::AndIOp::create(
      b, compare(b, ne, apply<arith::AndIOp>(b, bits, kSmallestNormal - 1), 0),
      compare(b, uge, bits, kSmallestNormal));
  return arith::SelectOp::create(b, has_fraction, constantLike(b, bits, isa::kInfinity), bits);
}

/// A slice of one row wastes most of a vreg, so a source that is all in use is read as a whole.
SmallVector<Value> codeWordsOf(ImplicitLocOpBuilder& b, ArrayRef<const MxOperand*> operands) {
  llvm::MapVector<std::pair<Value, int>, SmallVector<const MxOperand*>> by_source;
  for (const MxOperand* operand : operands) {
    auto& sharing = by_source[{operand->ranged.source, operand->isScaled()}];
    const auto isSame = [&](const MxOperand* other) {
      return other->ranged.start == operand->ranged.start &&
             other->ranged.extent() == operand->ranged.extent();
    };
    if (llvm::none_of(sharing, isSame)) sharing.push_back(operand);
  }
  SmallVector<Value> words;
  for (const auto& [key, sharing] : by_source) {
    if (tileTheirSource(sharing)) {
      words.push_back(codeWords(b, key.first, *sharing[0]));
      continue;
    }
    for (const MxOperand* operand : sharing) {
      VectorView box = VectorView::whole(key.first);
      box.start = operand->ranged.start;
      box.shape = operand->ranged.extent();
      words.push_back(codeWords(b, box.build(b), *operand));
    }
  }
  return words;
}

/// The lowest or the highest of all the unsigned words. Vectors of one shape share a reduction.
template <typename Op>
Value reduceAll(ImplicitLocOpBuilder& b, ArrayRef<Value> vectors, vector::CombiningKind kind,
                int32_t neutral) {
  llvm::MapVector<Type, Value> by_shape;
  for (const Value vector : vectors) {
    Value& combined = by_shape[vector.getType()];
    combined = combined ? Op::create(b, combined, vector) : vector;
  }
  Value result = arith::ConstantOp::create(b, b.getI32IntegerAttr(neutral));
  for (const auto& [type, combined] : by_shape) {
    const SmallVector<bool> every_axis(shapeOf(type).size(), true);
    result = vector::MultiDimReductionOp::create(b, combined, result, every_axis, kind);
  }
  return result;
}

Extremes extremesOf(ImplicitLocOpBuilder& b, ArrayRef<const MxOperand*> operands) {
  const SmallVector<Value> words = codeWordsOf(b, operands);
  // Subtracting 1 makes code 0 wrap round to the largest value, so the minimum ignores it.
  const SmallVector<Value> lowered = llvm::map_to_vector(
      words, [&](Value each) { return apply<arith::SubIOp>(b, each, kSmallestNormal); });
  const Value least = reduceAll<arith::MinUIOp>(b, lowered, vector::CombiningKind::MINUI, -1);
  const Value most = reduceAll<arith::MaxUIOp>(b, words, vector::CombiningKind::MAXUI, 0);
  return {apply<arith::AddIOp>(b, apply<arith::ShRUIOp>(b, least, kFractionBits), 1),
          apply<arith::ShRUIOp>(b, most, kFractionBits)};
}

Value within(ImplicitLocOpBuilder& b, Extremes codes, mx::CodeRange range) {
  return arith::AndIOp::create(b, compare(b, sge, codes.low, range.low),
                               compare(b, sle, codes.high, range.high));
}

}  // namespace

Value buildRangeTest(ImplicitLocOpBuilder& b, ArrayRef<const MxOperand*> operands,
                     mx::CodeRange range) {
  return within(b, extremesOf(b, operands), range);
}

Value buildGuard(ImplicitLocOpBuilder& b, ArrayRef<const MxCandidate*> candidates) {
  Value holds = arith::ConstantOp::create(b, b.getBoolAttr(true));
  for (SmallVector<const MxCandidate*> left(candidates); !left.empty();) {
    const mx::Condition condition = left.front()->condition;
    const auto isAlike = [&](const MxCandidate* other) { return other->condition == condition; };
    std::array<Extremes, 2> sides;
    for (size_t side = 0; side < sides.size(); ++side) {
      SmallVector<const MxOperand*> operands;
      for (const MxCandidate* candidate : llvm::make_filter_range(left, isAlike))
        operands.push_back(&candidate->operands[side]);
      sides[side] = extremesOf(b, operands);
    }
    const Extremes sums{arith::AddIOp::create(b, sides[0].low, sides[1].low),
                        arith::AddIOp::create(b, sides[0].high, sides[1].high)};
    for (const Value test : {within(b, sides[0], condition.a), within(b, sides[1], condition.b),
                             within(b, sums, condition.sum)})
      holds = arith::AndIOp::create(b, holds, test);
    llvm::erase_if(left, isAlike);
  }
  return holds;
}

}  // namespace tpusim::compiler
