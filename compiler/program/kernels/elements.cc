#include "compiler/program/kernels/elements.h"

#include "compiler/common/types.h"

namespace tpusim::program {
namespace {

using arith::CmpIPredicate;

bool isFloat(Type type) { return isa<mlir::FloatType>(type); }
bool isBool(Type type) { return type.isInteger(1); }
bool isUnsigned(Type type) { return type.isUnsignedInteger() || isBool(type); }
unsigned widthOf(Type type) { return type.getIntOrFloatBitWidth(); }

Type wideTypeOf(Type element) {
  mlir::Builder builder(element.getContext());
  if (isBool(element)) return element;
  if (isFloat(element)) return builder.getF32Type();
  return isUnsigned(element) ? builder.getIntegerType(32, /*isSigned=*/false)
                             : builder.getI32Type();
}

Type signless(Type element) { return isBool(element) ? element : storedTypeOf(element); }

/// Whether every value of one type is a value of the other.
bool holdsAll(Type to, Type from) {
  if (to == from || isBool(from)) return !isFloat(to) || widthOf(to) >= 16;
  if (isFloat(to)) return widthOf(to) >= 16 && widthOf(from) <= widthOf(to) / 2;
  return !isFloat(from) && widthOf(from) < widthOf(to) && (isUnsigned(from) || !isUnsigned(to));
}

StringRef floatArithmeticOf(StringRef name) {
  return llvm::StringSwitch<StringRef>(name)
      .Case("add", "arith.addf")
      .Case("subtract", "arith.subf")
      .Case("multiply", "arith.mulf")
      .Case("maximum", "arith.maximumf")
      .Case("minimum", "arith.minimumf")
      .Default("");
}

/// The name of the single kernel operation that does an integer operation of StableHLO, if there is
/// one.
StringRef integerOperationOf(StringRef name, Type element) {
  const bool is_bool = isBool(element);
  return llvm::StringSwitch<StringRef>(name)
      .Case("add", is_bool ? "arith.ori" : "arith.addi")
      .Case("subtract", "arith.subi")
      .Case("multiply", is_bool ? "arith.andi" : "arith.muli")
      .Case("maximum", is_bool               ? "arith.ori"
                       : isUnsigned(element) ? "arith.maxui"
                                             : "arith.maxsi")
      .Case("minimum", is_bool               ? "arith.andi"
                       : isUnsigned(element) ? "arith.minui"
                                             : "arith.minsi")
      .Case("and", "arith.andi")
      .Case("or", "arith.ori")
      .Case("xor", "arith.xori")
      .Case("abs", "math.absi")
      .Default("");
}

}  // namespace

Value build(KernelBuilder& b, StringRef name, ValueRange operands) {
  return b
      .OpBuilder::create(b.getLoc(), b.getStringAttr(name), operands, operands.back().getType())
      ->getResult(0);
}

Value integerLike(KernelBuilder& b, Value like, int64_t value) {
  const llvm::APInt bits(widthOf(elementOf(like)), value, /*isSigned=*/true,
                         /*implicitTrunc=*/true);
  return arith::ConstantOp::create(
      b, mlir::DenseElementsAttr::get(llvm::cast<mlir::VectorType>(like.getType()), bits));
}

Tile Elements::loaded(Value vector, Type element) {
  return {vector, element, isBool(element) ? elementOf(vector) : element};
}

Value Elements::stored(const Tile& tile) {
  return as(tile, isBool(tile.element) ? b_.getI8Type() : tile.element);
}

Type Elements::wordTypeOf(Type element) {
  mlir::Builder builder(element.getContext());
  return isFloat(element) ? Type(builder.getF32Type()) : builder.getI32Type();
}

Value Elements::word(const Tile& tile) {
  return as(tile, isBool(tile.element) ? b_.getI32Type() : wideTypeOf(tile.element));
}

Tile Elements::ofWord(Value vector, Type element, bool is_rounded) {
  return {vector, element, isBool(element) ? elementOf(vector) : wideTypeOf(element),
          is_rounded || widthOf(element) == 32 || isBool(element)};
}

Value Elements::cast(Value vector, Type from, Type to, bool is_users) {
  const auto step = [&](StringRef name) {
    Operation* op = b_.OpBuilder::create(b_.getLoc(), b_.getStringAttr(name), vector,
                                         compiler::withElement(vector.getType(), signless(to)));
    if (!is_users) op->setAttr(tpu::kCauseAttr, b_.getStringAttr(isa::nameOf(isa::Cause::kKernel)));
    return op->getResult(0);
  };
  const auto via = [&](Type middle) {
    return cast(cast(vector, from, middle, is_users), middle, to, is_users);
  };
  if (signless(from) == signless(to)) return vector;
  if (isBool(from)) return to.isInteger(32) ? step("arith.extui") : via(b_.getI32Type());
  if (isBool(to)) {
    if (widthOf(from) < 32) return via(wideTypeOf(from));
    if (!isFloat(from))
      return arith::CmpIOp::create(b_, CmpIPredicate::ne, vector, integerLike(b_, vector, 0));
    return arith::CmpFOp::create(b_, arith::CmpFPredicate::UNE, vector,
                                 arith::ConstantOp::create(b_, b_.getZeroAttr(vector.getType())));
  }
  if (!isFloat(from) && !isFloat(to))
    return step(widthOf(to) < widthOf(from) ? "arith.trunci"
                : isUnsigned(from)          ? "arith.extui"
                                            : "arith.extsi");
  if (isFloat(to) && (to.isF32() || holdsAll(to, from)))
    return step(isFloat(from) ? "arith.extf" : isUnsigned(from) ? "arith.uitofp" : "arith.sitofp");
  if (!from.isF32()) return via(b_.getF32Type());
  return step(isFloat(to) ? "arith.truncf" : isUnsigned(to) ? "arith.fptoui" : "arith.fptosi");
}

Value Elements::as(const Tile& tile, Type type) {
  return cast(tile.vector, tile.held, type, tile.has_pending_cast);
}

Tile Elements::constant(mlir::TypedAttr value) {
  const Type element = value.getType();
  mlir::Attribute code = value;
  Type held = element;
  if (const auto integer = dyn_cast<mlir::IntegerAttr>(value); integer && !isBool(element)) {
    held = wideTypeOf(element);
    code = b_.getIntegerAttr(b_.getI32Type(), isUnsigned(element) ? integer.getValue().zext(32)
                                                                  : integer.getValue().sext(32));
  } else if (isFloat(element) && widthOf(element) < 16) {
    held = b_.getF32Type();
    code = b_.getF32FloatAttr(llvm::cast<mlir::FloatAttr>(value).getValue().convertToFloat());
  }
  return {arith::ConstantOp::create(b_, mlir::DenseElementsAttr::get(
                                            mlir::VectorType::get({1, 1}, signless(held)), code)),
          element, held};
}

Tile Elements::rounded(const Tile& tile) {
  return tile.is_rounded ? tile : Tile{as(tile, tile.element), tile.element, tile.element};
}

Tile Elements::convert(const Tile& tile, Type element) {
  if (tile.element == element) return tile;
  if (!tile.is_rounded && element.isF32() && isFloat(tile.element))
    return {tile.vector, element, element};
  const Tile source = rounded(tile);
  if (holdsAll(element, source.element)) return {source.vector, element, source.held, true, true};
  // A value that is held in a wider type is first brought to its own type, because that type's sign
  // and range decide the cast.
  const Type from = isFloat(source.held) == isFloat(source.element) && !isBool(source.held)
                        ? source.held
                        : wideTypeOf(source.element);
  return {cast(as(source, from), from, element, /*is_users=*/true), element, element};
}

Tile Elements::broadcast(Tile tile, ArrayRef<int64_t> shape) {
  tile.vector = b_.broadcast(tile.vector, shape);
  return tile;
}

Values Elements::alike(Values vectors) {
  Sizes shape{1, 1};
  for (const Value vector : vectors) {
    for (const auto [size, own] : llvm::zip(shape, vectorShapeOf(vector)))
      size = std::max(size, own);
  }
  for (Value& vector : vectors) vector = b_.broadcast(vector, shape);
  return vectors;
}

Values Elements::widened(ArrayRef<Tile> tiles) {
  return alike(llvm::map_to_vector(
      tiles, [&](const Tile& tile) { return as(tile, wideTypeOf(tile.element)); }));
}

/// Makes the tile for a wide result. Narrow integers wrap at every step, and floats narrower than
/// bf16 are rounded at every step.
Tile Elements::result(Value wide, Type element) {
  const Tile tile{wide, element, wideTypeOf(element), element == wideTypeOf(element)};
  return element.isBF16() ? tile : rounded(tile);
}

Tile Elements::select(Value mask, const Tile& yes, const Tile& no) {
  Values in = widened({yes, no});
  in = alike({mask, in[0], in[1]});
  return {arith::SelectOp::create(b_, in[0], in[1], in[2]), yes.element, wideTypeOf(yes.element),
          yes.is_rounded && no.is_rounded};
}

Tile Elements::compare(hlo::CompareOp op, ArrayRef<Tile> operands) {
  using enum CmpIPredicate;
  const Type element = operands[0].element;
  Values in = alike({word(rounded(operands[0])), word(rounded(operands[1]))});
  const auto direction = static_cast<size_t>(op.getComparisonDirection());
  Value holds;
  if (isFloat(element) && op.getCompareType() != hlo::Ordering::TOTALORDER) {
    using enum arith::CmpFPredicate;
    holds = arith::CmpFOp::create(b_, std::array{OEQ, UNE, OGE, OGT, OLE, OLT}[direction], in[0],
                                  in[1]);
  } else {
    // Floats compare in their total order as integers, once the bits of the negative ones are
    // inverted.
    for (Value& side : in) {
      if (!isFloat(element)) continue;
      side = arith::BitcastOp::create(b_, compiler::withElement(side.getType(), b_.getI32Type()),
                                      side);
      const Value sign = build(b_, "arith.shrsi", {side, integerLike(b_, side, 31)});
      side = build(b_, "arith.xori",
                   {side, build(b_, "arith.shrui", {sign, integerLike(b_, side, 1)})});
    }
    const std::array predicates = isUnsigned(element) ? std::array{eq, ne, uge, ugt, ule, ult}
                                                      : std::array{eq, ne, sge, sgt, sle, slt};
    holds = arith::CmpIOp::create(b_, predicates[direction], in[0], in[1]);
  }
  return {holds, b_.getI1Type(), b_.getI1Type()};
}

/// Adds or subtracts 1 from the bits, which moves one step away from zero or towards it.
Tile Elements::nextAfter(const Tile& from, const Tile& to) {
  using enum arith::CmpFPredicate;
  const Values in = widened({rounded(from), rounded(to)});
  const auto holds = [&](arith::CmpFPredicate predicate, Value a, Value b) -> Value {
    return arith::CmpFOp::create(b_, predicate, a, b);
  };
  const auto choose = [&](Value condition, Value yes, Value no) -> Value {
    return arith::SelectOp::create(b_, condition, yes, no);
  };
  const Value zero = arith::ConstantOp::create(b_, b_.getZeroAttr(in[0].getType()));
  const Value code =
      arith::BitcastOp::create(b_, compiler::withElement(in[0].getType(), b_.getI32Type()), in[0]);
  const int64_t unit = int64_t{1} << (32 - widthOf(from.element));
  const Value rises = holds(OLT, in[0], in[1]);
  const Value shrinks = build(b_, "arith.xori", {rises, holds(OGT, in[0], zero)});
  const Value next = choose(
      holds(OEQ, in[0], zero),
      choose(rises, integerLike(b_, code, unit), integerLike(b_, code, INT32_MIN + unit)),
      build(b_, "arith.addi",
            {code, choose(shrinks, integerLike(b_, code, -unit), integerLike(b_, code, unit))}));
  Value value =
      choose(holds(OEQ, in[0], in[1]), in[1], arith::BitcastOp::create(b_, in[0].getType(), next));
  value = choose(holds(UNO, in[0], in[1]), build(b_, "arith.addf", in), value);
  return ofWord(value, from.element, /*is_rounded=*/true);
}

Value Elements::applyToIntegers(StringRef name, ValueRange in, Type element) {
  if (const StringRef own = integerOperationOf(name, element); !own.empty())
    return build(b_, own, in);
  const Value x = in.front();
  const Value y = in.back();
  const int64_t bits = widthOf(element);
  const auto number = [&](int64_t value) { return integerLike(b_, x, value); };
  const auto choose = [&](CmpIPredicate predicate, Value a, Value b, Value yes, Value no) -> Value {
    return b_.createOrFold<arith::SelectOp>(b_.createOrFold<arith::CmpIOp>(predicate, a, b), yes,
                                            no);
  };
  const auto ownBits = [&] {
    return bits == 32 ? x : build(b_, "arith.andi", {x, number(isa::lowBits(bits))});
  };
  if (name == "not") return build(b_, "arith.xori", {x, number(-1)});
  if (name == "negate") return build(b_, "arith.subi", {number(0), x});
  if (name == "square") return build(b_, "arith.muli", {x, x});
  if (name == "sign")
    return build(b_, "arith.minsi", {build(b_, "arith.maxsi", {x, number(-1)}), number(1)});
  if (name == "popcnt") return build(b_, "math.ctpop", ownBits());
  if (name == "count_leading_zeros")
    return build(b_, "arith.subi", {build(b_, "math.ctlz", ownBits()), number(32 - bits)});
  if (name == "divide" || name == "remainder") {
    const StringRef own = name == "divide" ? (isUnsigned(element) ? "arith.divui" : "arith.divsi")
                                           : (isUnsigned(element) ? "arith.remui" : "arith.remsi");
    const Value safe = choose(CmpIPredicate::eq, y, number(0), number(1), y);
    return choose(CmpIPredicate::eq, y, number(0), name == "divide" ? number(-1) : x,
                  build(b_, own, {x, safe}));
  }
  if (!name.starts_with("shift_")) return nullptr;
  // A shift by the width or more must give the same result as shifting one bit at a time.
  const Value amount = build(b_, "arith.minui", {y, number(31)});
  if (name == "shift_right_arithmetic") {
    const Value extended = build(
        b_, "arith.shrsi", {build(b_, "arith.shli", {x, number(32 - bits)}), number(32 - bits)});
    return build(b_, "arith.shrsi", {extended, amount});
  }
  const Value shifted = name == "shift_left" ? build(b_, "arith.shli", {x, amount})
                                             : build(b_, "arith.shrui", {ownBits(), amount});
  return choose(CmpIPredicate::ult, y, number(32), shifted, number(0));
}

Tile Elements::apply(StringRef name, ArrayRef<Tile> operands, Operation* op) {
  const Type element = operands.back().element;
  const bool stays_narrow =
      element.isBF16() && !floatArithmeticOf(name).empty() &&
      chip_.vpu.features.contains(isa::Feature::kBf16Arithmetic) &&
      llvm::all_of(operands, [](const Tile& tile) { return widthOf(tile.held) <= 16; });
  if (stays_narrow) {
    return {build(b_, floatArithmeticOf(name),
                  alike({as(operands[0], element), as(operands[1], element)})),
            element, element};
  }
  Values in = widened(operands);
  Value value;
  if (!isFloat(element)) {
    value = applyToIntegers(name, in, element);
  } else if (!floatArithmeticOf(name).empty()) {
    value = build(b_, floatArithmeticOf(name), in);
  } else {
    value = applyToFloats(b_, name, in);
  }
  if (!value) unsupported(op, fmt::format("`{}` of {}", name.str(), compiler::textOf(element)));
  return isBool(elementOf(value)) ? Tile{value, b_.getI1Type(), b_.getI1Type()}
                                  : result(value, element);
}

Tile Elements::apply(Operation* op, ArrayRef<Tile> operands) {
  const StringRef name = nameOf(op);
  const Type element = elementOf(op->getResult(0));
  if (!isElementwise(op)) compiler::unsupportedOperation(op);
  if (auto comparison = dyn_cast<hlo::CompareOp>(op)) return compare(comparison, operands);
  if (name == "convert") return convert(operands[0], element);
  if (name == "select") return select(mask(operands[0]), operands[1], operands[2]);
  if (name == "clamp")
    return apply("minimum", {apply("maximum", operands.take_front(2), op), operands[2]}, op);
  if (name == "next_after" && widthOf(element) >= 16) return nextAfter(operands[0], operands[1]);
  if (name == "bitcast_convert") {
    const Value source = as(operands[0], operands[0].element);
    return {b_.createOrFold<arith::BitcastOp>(
                compiler::withElement(source.getType(), signless(element)), source),
            element, element};
  }
  if (auto rounding = dyn_cast<hlo::ReducePrecisionOp>(op)) {
    const Value source = word(rounded(operands[0]));
    return result(tpu::ReducePrecisionOp::create(b_, source.getType(), source,
                                                 std::min(rounding.getExponentBits(), 8U),
                                                 std::min(rounding.getMantissaBits(), 23U)),
                  element);
  }
  // Rounding to an integer, or taking a remainder, would magnify excess precision.
  if (llvm::is_contained({"floor", "ceil", "round_nearest_afz", "round_nearest_even", "remainder"},
                         name))
    return apply(
        name, llvm::map_to_vector(operands, [&](const Tile& tile) { return rounded(tile); }), op);
  return apply(name, operands, op);
}

Tiles Elements::call(mlir::Region& function, ArrayRef<Tile> arguments) {
  DenseMap<Value, Tile> tiles;
  for (const auto [parameter, argument] : llvm::zip(function.getArguments(), arguments))
    tiles[parameter] = convert(argument, elementOf(parameter));
  const auto operandsOf = [&](Operation& op) {
    return llvm::map_to_vector<2>(op.getOperands(),
                                  [&](Value operand) { return tiles.at(operand); });
  };
  for (Operation& op : function.front().without_terminator()) {
    if (op.getNumResults() != 1) compiler::unsupportedOperation(&op);
    const mlir::TypedAttr value = splatOf(op.getResult(0));
    const Tile tile = value ? constant(value) : apply(&op, operandsOf(op));
    tiles[op.getResult(0)] = tile;
  }
  return operandsOf(function.front().back());
}

}  // namespace tpusim::program
