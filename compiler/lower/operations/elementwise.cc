// Lowers arithmetic, comparisons, selects and casts. One rule for each operation serves scalars,
// vregs and masks.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/lower/lowering.h"
#include "compiler/lower/planner/planner.h"
#include "compiler/lower/sequences/packing.h"
#include "compiler/lower/sequences/recipes.h"

namespace tpusim::compiler {
namespace {

using enum isa::Alu;

/// The operands of one application of a rule, which is to one scalar or to one vreg.
struct Step {
  Emitter& e;
  Operation* op;
  Kind file;      ///< Of the last operand.
  Format format;  ///< Of the last operand.
  ArrayRef<Operand> in;

  Operand apply(Alu alu, Operand a, Operand b = {}) const {
    return e.apply(file, alu, format, a, b);
  }
  Operand asUnsigned(Alu alu) const { return e.apply(file, alu, Format::kU32, in[0], in[1]); }
  /// Logic on the results of comparisons.
  Operand logic(Alu alu, Operand a, Operand b) const {
    return e.apply(file == Kind::kScalar ? file : Kind::kMask, alu, Format::kNone, a, b);
  }
  Operand truth() const { return file == Kind::kScalar ? imm(1) : isa::kAllOnes; }
  Operand select(Operand condition, Operand yes, Operand no) const {
    return e.compute(file == Kind::kScalar ? Opcode::kSSelect : Opcode::kVSelect,
                     {condition, yes, no});
  }
  Operand convert(Format from, Format to) const {
    return e.compute(file == Kind::kScalar ? Opcode::kSCvt : Opcode::kVCvt, {in[0]}, from, to);
  }
  /// The sign bit of each element of a word.
  uint32_t signs() const { return format == Format::kBf16 ? 0x80008000 : isa::kSignBit; }
};

struct Rule {
  Operand (*emit)(const Step&);
  /// Whether the scalar unit lacks the operation, so that a scalar has to be moved to a vreg and
  /// back.
  bool needs_vpu = false;
};

template <Alu kAlu>
Operand direct(const Step& s) {
  return s.apply(kAlu, s.in[0], s.in.size() > 1 ? s.in[1] : Operand());
}
template <Alu kAlu>
Operand directUnsigned(const Step& s) {
  return s.asUnsigned(kAlu);
}
template <Alu kAlu, Format kFormat>
Operand divide(const Step& s) {
  return recipes::divideIntegers(s.e, s.file, kAlu, kFormat, s.in[0], s.in[1]);
}
template <Operand (*kRecipe)(Emitter&, Operand)>
Operand recipe(const Step& s) {
  return kRecipe(s.e, s.in[0]);
}
template <Operand (*kRecipe)(Emitter&, Operand, Operand)>
Operand recipe(const Step& s) {
  return kRecipe(s.e, s.in[0], s.in[1]);
}
template <Format kFrom, Format kTo>
Operand conversion(const Step& s) {
  return s.convert(kFrom, kTo);
}
Operand identity(const Step& s) { return s.in[0]; }

Operand compareIntegers(const Step& s) {
  constexpr Alu kByPredicate[] = {kEq, kNe, kLt, kLe, kGt, kGe, kLt, kLe, kGt, kGe};
  const arith::CmpIPredicate predicate = cast<arith::CmpIOp>(s.op).getPredicate();
  const Alu alu = kByPredicate[static_cast<size_t>(predicate)];
  return predicate >= arith::CmpIPredicate::ult ? s.asUnsigned(alu)
                                                : s.apply(alu, s.in[0], s.in[1]);
}

Operand compareFloats(const Step& s) {
  using enum arith::CmpFPredicate;
  const auto holds = [&](Alu alu) { return s.apply(alu, s.in[0], s.in[1]); };
  const auto fails = [&](Operand condition) { return s.logic(kXor, condition, s.truth()); };
  const auto unordered = [&] {
    return s.logic(kOr, s.apply(kNe, s.in[0], s.in[0]), s.apply(kNe, s.in[1], s.in[1]));
  };
  switch (cast<arith::CmpFOp>(s.op).getPredicate()) {
    case AlwaysFalse: return imm(0);
    case OEQ: return holds(kEq);
    case OGT: return holds(kGt);
    case OGE: return holds(kGe);
    case OLT: return holds(kLt);
    case OLE: return holds(kLe);
    // Pallas writes `!=`, and so `isnan`, as ONE. Both mean that NaN differs, as in the chip's
    // `vcmp.ne`.
    case ONE:
    case UNE: return holds(kNe);
    case ORD: return fails(unordered());
    case UNO: return unordered();
    case UEQ: return fails(s.logic(kOr, holds(kLt), holds(kGt)));
    case UGT: return fails(holds(kLe));
    case UGE: return fails(holds(kLt));
    case ULT: return fails(holds(kGe));
    case ULE: return fails(holds(kGt));
    default: return s.truth();
  }
}

Operand select(const Step& s) {
  if (s.file != Kind::kMask) return s.select(s.in[0], s.in[1], s.in[2]);
  return s.apply(kXor, s.in[2], s.apply(kAnd, s.in[0], s.apply(kXor, s.in[1], s.in[2])));
}

Operand reciprocal(const Step& s) {
  return cast<tpu::ReciprocalOp>(s.op).getApprox() ? direct<kReciprocal>(s)
                                                   : recipes::reciprocal(s.e, s.in[0]);
}

Operand divideFloats(const Step& s) {
  const Operand inverse = recipes::reciprocal(s.e, s.in[1]);
  return s.in[0] == immFloat(1) ? inverse : s.apply(kMul, s.in[0], inverse);
}

Operand packSources(const Step& s) {
  return packFields(s.e, s.in, s.format,
                    formatOf(cast<tpu::PackFieldsOp>(s.op).getTargetType(), s.op));
}

Operand unpackSource(const Step& s) {
  auto op = cast<tpu::UnpackFieldOp>(s.op);
  return unpackField(s.e, s.in[0], static_cast<int>(op.getIndex()),
                     formatOf(op.getSourceType(), op), isa::bitsOf(s.format));
}

const Rule* ruleFor(Operation* op) {
  static const llvm::StringMap<Rule> kRules = {
      {"arith.addf", {direct<kAdd>}},
      {"arith.addi", {direct<kAdd>}},
      {"arith.subf", {direct<kSub>}},
      {"arith.subi", {direct<kSub>}},
      {"arith.mulf", {direct<kMul>}},
      {"arith.muli", {direct<kMul>}},
      {"arith.minimumf", {direct<kMin>}},
      {"arith.minsi", {direct<kMin>}},
      {"arith.minui", {directUnsigned<kMin>}},
      {"arith.maximumf", {direct<kMax>}},
      {"arith.maxsi", {direct<kMax>}},
      {"arith.maxui", {directUnsigned<kMax>}},
      {"arith.andi", {direct<kAnd>}},
      {"arith.ori", {direct<kOr>}},
      {"arith.xori", {direct<kXor>}},
      {"arith.shli", {direct<kShiftLeft>}},
      {"arith.shrui", {direct<kShiftRight>}},
      {"arith.shrsi", {direct<kShiftRightSigned>}},
      {"arith.divsi", {divide<kDiv, Format::kS32>}},
      {"arith.divui", {divide<kDiv, Format::kU32>}},
      {"arith.remsi", {divide<kRem, Format::kS32>}},
      {"arith.remui", {divide<kRem, Format::kU32>}},
      {"arith.cmpi", {compareIntegers}},
      {"arith.cmpf", {compareFloats}},
      {"arith.select", {select}},
      {"arith.bitcast", {identity}},
      {"arith.index_cast", {identity}},
      {"arith.index_castui", {identity}},
      {"arith.sitofp", {conversion<Format::kS32, Format::kF32>}},
      {"arith.uitofp", {conversion<Format::kU32, Format::kF32>}},
      {"arith.fptosi", {conversion<Format::kF32, Format::kS32>}},
      {"arith.fptoui", {conversion<Format::kF32, Format::kU32>}},
      {"arith.negf", {[](const Step& s) { return s.apply(kXor, s.in[0], imm(s.signs())); }}},
      {"math.absf", {[](const Step& s) { return s.apply(kAnd, s.in[0], imm(~s.signs())); }}},
      {"math.absi",
       {[](const Step& s) { return s.apply(kMax, s.in[0], s.apply(kSub, imm(0), s.in[0])); }}},
      {"arith.divf", {divideFloats, true}},
      {"math.floor", {direct<kFloor>, true}},
      {"math.ceil", {direct<kCeil>, true}},
      {"math.roundeven", {direct<kRound>, true}},
      {"math.round", {recipe<recipes::roundHalfAway>, true}},
      {"math.ctlz", {direct<kLeadingZeros>, true}},
      {"math.ctpop", {direct<kPopCount>, true}},
      {"math.exp", {recipe<recipes::exp>, true}},
      {"math.exp2", {direct<kPow2>, true}},
      {"math.log", {recipe<recipes::log>, true}},
      {"math.log2", {direct<kLog2>, true}},
      {"math.log1p", {recipe<recipes::log1p>, true}},
      {"math.tanh", {direct<kTanh>, true}},
      {"math.sqrt", {recipe<recipes::sqrt>, true}},
      {"math.rsqrt", {recipe<recipes::rsqrt>, true}},
      {"math.sin", {recipe<recipes::sin>, true}},
      {"math.cos", {recipe<recipes::cos>, true}},
      {"math.tan", {recipe<recipes::tan>, true}},
      {"math.atan2", {recipe<recipes::atan2>, true}},
      {"math.erf", {recipe<recipes::erf>, true}},
      {"arith.remf", {recipe<recipes::remainder>, true}},
      {"math.powf", {recipe<recipes::pow>, true}},
      {"math.fpowi",
       {[](const Step& s) {
          return recipes::pow(s.e, s.in[0],
                              s.e.compute(Opcode::kVCvt, {s.in[1]}, Format::kS32, Format::kF32));
        },
        true}},
      {"tpu.reciprocal", {reciprocal, true}},
      {"tpu.pack_elementwise", {packSources}},
      {"tpu.unpack_elementwise", {unpackSource}},
      {"tpu.weird", {direct<kWeird>, true}},
  };
  const auto found = kRules.find(op->getName().getStringRef());
  return found == kRules.end() ? nullptr : &found->second;
}

Operand applyToScalars(Lowering& l, Operation* op, const Rule& rule, Format format) {
  auto in = llvm::map_to_vector(op->getOperands(), [&](Value value) { return l.operand(value); });
  if (!rule.needs_vpu) return rule.emit({l, op, Kind::kScalar, format, in});
  for (Operand& operand : in) operand = splat(l, operand, 32);
  Operand vreg = rule.emit({l, op, Kind::kVector, format, in});
  if (isMask(op->getResult(0).getType())) vreg = l.select(vreg, imm(1), imm(0));
  return l.compute(Opcode::kVToScalar, {vreg});
}

Tiles applyToVectors(Lowering& l, Operation* op, const Rule& rule, Format format) {
  Tiles result = l.resultOf(op);
  SmallVector<const Tiles*> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value value) { return &l.tiles(value); });
  // A select's condition may be one scalar, or masks that are wider than the elements.
  std::optional<Tiles> condition;
  if (fileOf(op->getOperand(0).getType()) == Kind::kScalar) {
    condition.emplace(result.shape(), result.layout(), splatMask(l, l.operand(op->getOperand(0))));
  } else if (llvm::isa<arith::SelectOp>(op) && result.layout().bits < 32) {
    condition = narrowMasks(l, *operands[0], result.layout());
  }
  if (condition) operands[0] = &*condition;

  const Kind file = fileOf(op->getOperands().back().getType());
  SmallVector<Operand> in(operands.size());
  for (const auto [i, vreg] : llvm::enumerate(result.vregs)) {
    for (const auto [operand, tiles] : llvm::zip(in, operands)) operand = tiles->vregs[i];
    vreg = rule.emit({l, op, file, format, in});
  }
  return result;
}

/// A cast that changes the width. `tpu-legalize` left only those that are one step.
struct Resize {
  Operation* op;
  Format from;
  Format to;

  bool fromMask() const { return isMask(op->getOperand(0).getType()); }
  bool toMask() const { return isMask(op->getResult(0).getType()); }

  Operand ofScalar(Lowering& l) const {
    const Operand code = l.operand(op->getOperand(0));
    const int spare = fromMask() ? 31 : 32 - isa::bitsOf(from);
    if (toMask()) return l.scalar(kAnd, code, imm(1));
    if (isa::bitsOf(to) < 32) {
      return isa::isFloat(to) ? l.compute(Opcode::kSCvt, {code}, from, to)
                              : l.scalar(kAnd, code, imm(isa::lowBits(isa::bitsOf(to))));
    }
    if (from == Format::kBf16) return l.scalar(kShiftLeft, code, imm(spare));
    if (isa::isSigned(from))
      return l.scalar(kShiftRightSigned, l.scalar(kShiftLeft, code, imm(spare)), imm(spare));
    if (!isa::isFloat(from)) return code;
    return l.compute(Opcode::kVToScalar,
                     {unpack(l, splat(l, code, isa::bitsOf(from)), 0, from, to)});
  }

  Tiles ofVector(Lowering& l) const {
    Tiles source = l.tiles(op->getOperand(0));
    const Layout layout = l.resultOf(op).layout();
    const auto each = [&](auto&& step) {
      for (Operand& vreg : source.vregs) vreg = step(vreg);
      return source;
    };
    if (fromMask())
      return each(
          [&](Operand mask) { return l.select(mask, imm(isa::isSigned(from) ? -1 : 1), imm(0)); });
    if (toMask())
      return each(
          [&](Operand word) { return l.integer(kNe, l.integer(kAnd, word, imm(1)), imm(0)); });
    return isa::bitsOf(to) > isa::bitsOf(from) ? widen(l, source, layout, from, to)
                                               : narrow(l, source, layout, from, to);
  }
};

}  // namespace

bool lowerElementwise(Lowering& lowering, Operation* op) {
  if (!isElementwise(op)) return false;
  const Value result = op->getResult(0);
  const bool is_scalar = fileOf(result.getType()) == Kind::kScalar;
  const Type data = op->getOperand(llvm::isa<arith::SelectOp>(op) ? 1 : 0).getType();
  const Format format = formatOf(data, op);
  if (isNumericCast(op) && (bitsOf(data, op) != bitsOf(result.getType(), op) || isMask(data) ||
                            isMask(result.getType()))) {
    const auto [from, to] = formatsOfCast(op);
    const Resize resize{op, from, to};
    if (is_scalar) {
      lowering.bind(result, resize.ofScalar(lowering));
    } else {
      lowering.bind(result, resize.ofVector(lowering));
    }
    return true;
  }
  const Rule* rule = ruleFor(op);
  if (!rule) unsupportedOperation(op);
  if (is_scalar) {
    lowering.bind(result, applyToScalars(lowering, op, *rule, format));
  } else {
    lowering.bind(result, applyToVectors(lowering, op, *rule, format));
  }
  return true;
}

}  // namespace tpusim::compiler
