// Lowers a reduction. It masks the padding, combines the vregs one after another, and then reduces
// the remaining vreg: across sublanes with rotations on the VPU, and across lanes on an XLU.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/lower/lowering.h"
#include "compiler/lower/sequences/packing.h"

namespace tpusim::compiler {
namespace {

struct Monoid {
  Alu alu;
  Format format;
  Operand neutral;
  Opcode across_lanes;
};

Monoid monoidOf(vector::MultiDimReductionOp reduction) {
  using enum vector::CombiningKind;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  switch (reduction.getKind()) {
    case ADD:
      return {Alu::kAdd, formatOf(reduction.getSourceVectorType(), reduction), imm(0),
              Opcode::kVAddLanes};
    case MINIMUMF: return {Alu::kMin, Format::kF32, immFloat(kInfinity), Opcode::kVMinLanes};
    case MAXIMUMF: return {Alu::kMax, Format::kF32, immFloat(-kInfinity), Opcode::kVMaxLanes};
    case MINSI: return {Alu::kMin, Format::kS32, imm(INT32_MAX), Opcode::kVMinLanes};
    case MAXSI: return {Alu::kMax, Format::kS32, imm(INT32_MIN), Opcode::kVMaxLanes};
    case MINUI: return {Alu::kMin, Format::kU32, imm(UINT32_MAX), Opcode::kVMinLanes};
    case MAXUI: return {Alu::kMax, Format::kU32, imm(0), Opcode::kVMaxLanes};
    default:
      unsupported(reduction, fmt::format("a reduction by `{}`",
                                         stringifyCombiningKind(reduction.getKind()).str()));
  }
}

class Reducer {
 public:
  Reducer(Lowering& lowering, vector::MultiDimReductionOp reduction)
      : l_(lowering),
        source_(lowering.tiles(reduction.getSource())),
        monoid_(monoidOf(reduction)),
        reduced_(reduction.getReductionMask()) {}

  Operand combine(Operand a, Operand b, Kind file = Kind::kVector) const {
    if (a == monoid_.neutral) return b;
    if (const std::optional<Operand> extreme = combineAsBf16(a, b)) return *extreme;
    return l_.apply(file, monoid_.alu, monoid_.format, a, b);
  }

  /// The vreg of the result at `kept`, a cell of the result's grid.
  Operand reduce(const Index& kept) const {
    Shape span = source_.grid();
    for (size_t axis = 0; axis < span.size(); ++axis) span[axis] = reduced_[axis] ? span[axis] : 1;
    Operand total = monoid_.neutral;
    forEachIndex(span, [&](Index cell) {
      for (size_t axis = 0, next = 0; axis < cell.size(); ++axis) {
        if (!reduced_[axis]) cell[axis] = kept[next++];
      }
      total = combine(total, withoutPadding(cell));
    });
    for (int shift = l_.chip().sublanes / 2; reduces(kRows) && shift > 0; shift /= 2) {
      total = combine(total, l_.compute(Opcode::kVRotSublane, {total, imm(shift)}));
    }
    return reduces(kColumns) ? l_.compute(monoid_.across_lanes, {total}, monoid_.format) : total;
  }

  /// Moves the answer of a reduction over every axis into the first word.
  Operand toFirstWord(Operand vreg) const {
    const Pair offsets = source_.layout().offsets;
    if (!reduces(kRows) && offsets[kRows] != 0)
      vreg = l_.compute(Opcode::kVRotSublane, {vreg, imm(l_.chip().sublanes - offsets[kRows])});
    if (!reduces(kColumns) && offsets[kColumns] != 0)
      vreg = l_.compute(Opcode::kVBcastLane, {vreg, imm(offsets[kColumns])});
    return vreg;
  }

 private:
  /// A minimum or maximum of two widened halves of bf16 vregs can be taken on the packed vregs, and
  /// widened afterwards. The other half then shares that instruction, and only the final result is
  /// widened.
  std::optional<Operand> combineAsBf16(Operand a, Operand b) const {
    if (monoid_.alu == Alu::kAdd || monoid_.format != Format::kF32 ||
        !l_.chip().vpu.features.contains(isa::Feature::kBf16Arithmetic))
      return std::nullopt;
    const std::optional<Half> first = bf16HalfIn(l_, a);
    const std::optional<Half> second = bf16HalfIn(l_, b);
    if (!first || !second || first->part != second->part) return std::nullopt;
    const Operand both =
        l_.apply(Kind::kVector, monoid_.alu, Format::kBf16, first->vreg, second->vreg);
    return unpack(l_, both, first->part, Format::kBf16, Format::kF32);
  }

  bool reduces(Direction direction) const {
    const int axis = source_.layout().axes[direction];
    return axis != kNoAxis && reduced_[axis];
  }

  Operand withoutPadding(const Index& cell) const {
    const auto held = [&](Direction direction) {
      const int64_t window = source_.layout().window(direction);
      if (!reduces(direction))
        return Pair{0, direction == kRows ? l_.chip().sublanes : isa::TensorCore::kLanes};
      const int64_t origin = source_.originOf(cell, 0)[direction];
      return Pair{static_cast<int>(std::max<int64_t>(-origin, 0)),
                  static_cast<int>(std::min(source_.sizeAlong(direction) - origin, window))};
    };
    const Rectangle data{held(kRows)[0], held(kRows)[1], held(kColumns)[0], held(kColumns)[1]};
    return l_.select(l_.maskOf(32, {&data, 1}), source_.at(cell), monoid_.neutral);
  }

  Lowering& l_;
  const Tiles& source_;
  Monoid monoid_;
  SmallVector<bool> reduced_;
};

}  // namespace

void lowerReduction(Lowering& lowering, vector::MultiDimReductionOp reduction) {
  const Reducer reducer(lowering, reduction);
  const Tiles& start = lowering.tiles(reduction.getAcc());
  if (fileOf(reduction.getType()) == Kind::kScalar) {
    const Operand total =
        lowering.compute(Opcode::kVToScalar, {reducer.toFirstWord(reducer.reduce({}))});
    return lowering.bind(reduction, reducer.combine(start.vregs[0], total, Kind::kScalar));
  }
  Tiles result = lowering.resultOf(reduction);
  result.generate(
      [&](const Index& cell) { return reducer.combine(start.at(cell), reducer.reduce(cell)); });
  lowering.bind(reduction, result);
}

}  // namespace tpusim::compiler
