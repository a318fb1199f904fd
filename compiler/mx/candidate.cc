#include "compiler/mx/candidate.h"

#include "compiler/common/types.h"

namespace tpusim::compiler {
namespace {

using isa::Format;

constexpr int kF32Bits = 24;
constexpr int kBf16Bits = 8;

/// An operand that is E2M1 elements times something.
struct Scaling {
  /// Empty if the moves between that product and the matmul cannot be followed.
  std::optional<VectorView> elements;
  std::optional<VectorView> scale;
  /// The formats that the product passes through.
  SmallVector<Format> formats;
};

/// A constant or a mask of zeros and ones is not taken for MXFP4, though its values may be E2M1.
bool holdsE2m1(Value floats, ValueSets& values) {
  const auto set = values.of(floats);
  return set && set->size() > 2 && llvm::all_of(*set, [](const llvm::APFloat& value) {
           return llvm::is_contained(mx::kMagnitudes, std::abs(value.convertToDouble()));
         });
}

bool isConstantAlong(const VectorView& scale, ArrayRef<int64_t> axes) {
  return llvm::all_of(axes, [&](int64_t axis) { return scale.isConstantAlong(axis); });
}

std::optional<Scaling> findScaling(Value value, ArrayRef<int64_t> depth_axes, ValueSets& values) {
  std::optional<VectorView> view = VectorView::whole(value);
  SmallVector<Format> formats;
  Operation* op = value.getDefiningOp();
  for (; op && (onlyMovesElements(op) || llvm::isa<arith::ExtFOp, arith::TruncFOp>(op));
       op = value.getDefiningOp()) {
    formats.push_back(formatOf(value.getType(), op));
    value = op->getOperand(0);
    if (view) view = onlyMovesElements(op) ? view->earlier() : view->in(value);
    if (view) value = view->source;
  }
  if (!llvm::isa_and_nonnull<arith::MulFOp>(op)) return std::nullopt;
  formats.push_back(formatOf(value.getType(), op));

  // A scale that is clamped near 1 looks like E2M1 too, so either factor may be the elements.
  std::optional<Scaling> found;
  for (const unsigned side : {0U, 1U}) {
    if (!holdsE2m1(op->getOperand(side), values)) continue;
    if (!view) return Scaling{.formats = formats};
    found = {view->in(op->getOperand(side)), view->in(op->getOperand(1 - side)), formats};
    if (isConstantAlong(*found->scale, depth_axes)) break;
  }
  return found;
}

bool hasRangeOfF32(Format format) { return format == Format::kF32 || format == Format::kBf16; }

/// If the MXU would not sum the block in the way that the condition assumes, the reason. Otherwise
/// empty.
std::string obstacleIn(tpu::MatmulOp matmul, const isa::Generation& chip) {
  const Format lhs = formatOf(matmul.getLhs().getType(), matmul);
  const Format rhs = formatOf(matmul.getRhs().getType(), matmul);
  // The MXU rounds f32 to bf16, and sums a mixed pair as it does the wider.
  const Format summed = hasRangeOfF32(lhs) || hasRangeOfF32(rhs) ? Format::kBf16 : lhs;
  if (const int bits = chip.mxu.summation[summed].sum_bits; bits > 0 && bits != kF32Bits) {
    return fmt::format("the MXU of {} sums {} products in {} bits, which is not binary32",
                       chip.name, isa::nameOf(summed), bits);
  }
  for (const Format format : {lhs, rhs}) {
    if (!hasRangeOfF32(format))
      return fmt::format("an operand is {}, and the condition is for bf16 and f32",
                         isa::nameOf(format));
  }
  int64_t depth = 1;
  for (const int64_t axis : matmul.getDimensions().getLhsContracting())
    depth *= matmul.getLhs().getType().getDimSize(axis);
  if (depth > mx::kBlock) {
    return fmt::format(
        "the MXU sums {} products at once, and cutting that into blocks of {} would round "
        "differently",
        depth, mx::kBlock);
  }
  // Pallas makes its zeros by a broadcast.
  Value start = matmul.getAcc();
  if (auto broadcast = start.getDefiningOp<vector::BroadcastOp>()) start = broadcast.getSource();
  if (constantCodeOf(start) != 0U || !mlir::getElementTypeOrSelf(start).isF32())
    return "its accumulator is not an f32 zero, so its products may go straight into a running sum";
  return "";
}

std::string obstacleIn(const Scaling& scaling, ArrayRef<int64_t> depth_axes) {
  for (const Format format : scaling.formats) {
    if (!hasRangeOfF32(format))
      return fmt::format("the scaled elements pass through {}, which may not hold them",
                         isa::nameOf(format));
  }
  if (!scaling.scale) return "a reshape or a concatenation hides which scale each element has";
  if (!isConstantAlong(*scaling.scale, depth_axes))
    return "the scale is not shown to be the same for all products of a sum";
  return "";
}

void proveCodes(MxOperand& operand, ValueSets& values) {
  const auto set = values.of(operand.ranged.source);
  if (!set) return;
  operand.codes = {mx::kNanCode + 1, 0};
  operand.may_be_zero = false;
  operand.is_power_of_two = true;
  for (const llvm::APFloat& value : *set) {
    const uint32_t bits = isa::wordOf(value.convertToFloat());
    int code = static_cast<int>((bits & isa::kInfinity) >> 23);
    const bool has_fraction = code != 0 && code != mx::kNanCode && (bits & isa::lowBits(23)) != 0;
    if (has_fraction) operand.is_power_of_two = false;
    if (operand.isScaled() && (has_fraction || value.isNegative())) code = mx::kNanCode;
    if (code == 0) {
      operand.may_be_zero = true;
    } else {
      operand.codes = {std::min(operand.codes.low, code), std::max(operand.codes.high, code)};
    }
  }
}

mx::Condition conditionFor(const std::array<MxOperand, 2>& operands, tpu::MatmulOp matmul) {
  const auto& [lhs, rhs] = operands;
  // The order in which an MXU adds is not known on every chip, so this is the worst tree.
  if (lhs.isScaled() && rhs.isScaled())
    return mx::Condition::forBlocks(mx::kBlock - 1, mx::Underflow::kFlushToZero);
  // A precise matmul, or one on the VPU, keeps all bits of an f32.
  const bool is_f32 = mlir::getElementTypeOrSelf(matmul.getOperand(lhs.isScaled() ? 1 : 0)).isF32();
  mx::Condition condition = mx::Condition::forActivations(is_f32 ? kF32Bits : kBf16Bits);
  if (lhs.isScaled()) std::swap(condition.a, condition.b);
  return condition;
}

Value convertFloats(ImplicitLocOpBuilder& b, Value value, Type element) {
  const Type type = withElement(value.getType(), element);
  if (type == value.getType()) return value;
  return element.isF32() ? Value(arith::ExtFOp::create(b, type, value))
                         : arith::TruncFOp::create(b, type, value);
}

/// The scale of one operand, for each element of the result.
VectorView spreadOverResult(const VectorView& scale, unsigned side, tpu::MatmulOp matmul) {
  const tpu::DotDimensionsAttr dims = matmul.getDimensions();
  VectorView spread{scale.source, scale.start, shapeOf(matmul.getType())};
  const auto append = [&](ArrayRef<int64_t> axes, bool is_own) {
    for (const int64_t axis : axes)
      spread.walks.push_back(is_own ? scale.walks[axis] : VectorView::kRepeats);
  };
  append(side == 0 ? dims.getLhsBatch() : dims.getRhsBatch(), true);
  append(dims.getLhsFree(), side == 0);
  append(dims.getRhsFree(), side == 1);
  return spread;
}

}  // namespace

std::optional<MxCandidate> findCandidate(tpu::MatmulOp matmul, const isa::Generation& chip,
                                         ValueSets& values) {
  const tpu::DotDimensionsAttr dims = matmul.getDimensions();
  MxCandidate candidate{matmul};
  std::string obstacle;
  for (const auto [side, operand] : llvm::enumerate(candidate.operands)) {
    const ArrayRef<int64_t> depth = side == 0 ? dims.getLhsContracting() : dims.getRhsContracting();
    operand.ranged = VectorView::whole(matmul.getOperand(side)).earliest();
    const std::optional<Scaling> scaling = findScaling(matmul.getOperand(side), depth, values);
    if (!scaling) continue;
    // If only one operand's scale can move, the other operand counts as ordinary floats.
    if (std::string found = obstacleIn(*scaling, depth); !found.empty()) {
      obstacle = std::move(found);
    } else {
      operand.elements = scaling->elements;
      operand.ranged = scaling->scale->earliest();
      for (const int64_t axis : depth) operand.ranged.walks[axis] = VectorView::kRepeats;
    }
  }
  const bool is_scaled = llvm::any_of(candidate.operands, std::mem_fn(&MxOperand::isScaled));
  if (!is_scaled && obstacle.empty()) return std::nullopt;
  if (std::string found = obstacleIn(matmul, chip); !found.empty())
    return MxCandidate{matmul, std::move(found)};
  if (!is_scaled) return MxCandidate{matmul, obstacle};

  for (MxOperand& operand : candidate.operands) proveCodes(operand, values);
  candidate.condition = conditionFor(candidate.operands, matmul);
  return candidate;
}

void factor(const MxCandidate& candidate, const mlir::IRMapping& copies) {
  tpu::MatmulOp original = candidate.matmul;
  auto matmul = copies.lookupOrDefault(original.getResult()).getDefiningOp<tpu::MatmulOp>();
  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  const auto build = [&](const VectorView& view, Value typed) {
    return convertFloats(b, view.in(copies.lookupOrDefault(view.source)).build(b),
                         mlir::getElementTypeOrSelf(typed));
  };
  Value scale;
  bool may_be_zero = false;
  for (const auto [side, operand] : llvm::enumerate(candidate.operands)) {
    if (!operand.isScaled()) continue;
    matmul.setOperand(side, build(*operand.elements, matmul.getOperand(side)));
    // Within the condition the product of two scales is normal, and so exact.
    const Value own = build(spreadOverResult(operand.ranged, side, matmul), matmul);
    scale = scale ? arith::MulFOp::create(b, scale, own) : own;
    may_be_zero |= operand.may_be_zero;
  }
  b.setInsertionPointAfter(matmul);
  auto scaled = arith::MulFOp::create(b, matmul, scale);
  Value result = scaled;
  // A negative sum times a scale of zero is -0, where the direct form, which starts at +0, has +0.
  if (may_be_zero) result = arith::AddFOp::create(b, result, matmul.getAcc());
  matmul.getResult().replaceAllUsesExcept(result, scaled);
}

}  // namespace tpusim::compiler
