#include "sim/semantics/products.h"

#include "isa/error.h"
#include "sim/semantics/summation.h"
#include "sim/simd/coarse_sum.h"

namespace tpusim::sim {

using simd::kPanelColumns;

constexpr int kLanes = isa::TensorCore::kLanes;

void WeightsShape::add(const isa::Instruction& push, int sublanes) {
  format = push.format;
  is_split = isa::isSplitPush(push.opcode);
  strips += isa::packingOf(format) * sublanes;
  const int across = push.operands[1] && !is_split ? 2 * kLanes : kLanes;
  const bool transposes = isa::isTransposingPush(push.opcode);
  depth = transposes ? across : strips;
  columns = transposes ? strips : across;
}

float* MxuArithmetic::weightAt(float* weights, int row, int column) const {
  const ptrdiff_t panel = column / kPanelColumns;
  return weights + (panel * chip_->mxu.side + row) * kPanelColumns + column % kPanelColumns;
}

void MxuArithmetic::push(const isa::Instruction& push, MxuOperand operand, int earlier_strips,
                         float* weights, float* scratch) const {
  const bool is_split = isa::isSplitPush(push.opcode);
  const int strips = isa::packingOf(push.format) * chip_->sublanes;
  for (int half = 0; half < 2 && operand[half]; ++half) {
    const int first = half * kLanes;
    if (!isa::isTransposingPush(push.opcode)) {
      simd::mxuOperand(push.format, operand[half], chip_->sublanes,
                       {weightAt(weights, earlier_strips, first), kPanelColumns,
                        size_t{kPanelColumns} * chip_->mxu.side});
      continue;
    }
    // Each strip becomes a column. A group of them lies in one panel, whose rows are adjacent.
    simd::mxuOperand(push.format, operand[half], chip_->sublanes, {scratch, kLanes});
    for (int strip = 0; strip < strips; strip += simd::kTransposedTogether) {
      const int column = (is_split ? first : 0) + earlier_strips + strip;
      simd::transposeLines(scratch + ptrdiff_t{strip} * kLanes,
                           weightAt(weights, is_split ? 0 : first, column), kPanelColumns);
    }
  }
}

void MxuArithmetic::pad(const WeightsShape& shape, float* weights) const {
  const int end = static_cast<int>(roundUp(shape.columns, kLanes));
  for (int half = 0; half < (shape.is_split ? 2 : 1); ++half) {
    for (int column = shape.columns, count = 0; column < end; column += count) {
      count = kPanelColumns - column % kPanelColumns;
      float* top = weightAt(weights, 0, half * kLanes + column);
      if (count == kPanelColumns) {
        std::fill_n(top, shape.depth * kPanelColumns, 0.0F);
        continue;
      }
      for (ptrdiff_t row = 0; row < shape.depth; ++row)
        std::fill_n(top + row * kPanelColumns, count, 0.0F);
    }
  }
}

const isa::Summation* MxuArithmetic::summationFor(isa::FormatPair operands) const {
  if (numerics_ == MxuNumerics::kFast || !isa::isFloat(operands.first)) return nullptr;
  const isa::Summation* summation = knownSummation(*chip_, operands);
  if (numerics_ == MxuNumerics::kAuto)
    return summation && isCoarse(*summation) ? summation : nullptr;
  if (!summation) {
    throw Error(
        {.kind = ErrorKind::kUnsupported,
         .message = fmt::format(
             "how the MXU of {} sums {} by {} is not known, so its numerics cannot be exact.",
             chip_->name, isa::nameOf(operands.first), isa::nameOf(operands.second)),
         .remedy = "Use the default ones."});
  }
  return summation;
}

void MxuArithmetic::multiply(const Multiply& multiply, const Vreg* results, float* scratch) const {
  const auto& [format, rows, shape, weights, summation] = multiply;
  const int side = chip_->mxu.side;
  const int sublanes = chip_->sublanes;
  for (ptrdiff_t half = 0; half < 2 && rows[half]; ++half)
    simd::mxuOperand(format, rows[half], sublanes,
                     {scratch + half * kLanes, static_cast<size_t>(side)});

  const int depth = std::min(shape.depth, rows[1] ? 2 * kLanes : kLanes);
  const int across = side / kLanes;
  const int packing = isa::packingOf(format);
  std::array<uint32_t*, kMostRows> lines;
  for (int tile = 0; tile < across; ++tile) {
    for (int part = 0, row = 0; part < packing; ++part) {
      for (int sublane = 0; sublane < sublanes; ++sublane)
        lines[row++] = sublaneOf(results[part * across + tile], sublane);
    }
    const ptrdiff_t column = ptrdiff_t{tile} * kLanes;
    const bool is_pushed = shape.is_split ? rows[tile] != nullptr : column < shape.columns;
    const int64_t columns = is_pushed ? shape.columns - (shape.is_split ? 0 : column) : 0;
    const simd::Product product{.left = scratch + (shape.is_split ? column : 0),
                                .panels = weights + column * side,
                                .rows = packing * sublanes,
                                .depth = is_pushed ? depth : 0,
                                .side = side,
                                .to_integer = !isa::isFloat(format),
                                .out = lines.data(),
                                .columns = static_cast<int>(std::min<int64_t>(
                                    roundUp(columns, simd::Product::kColumnsTogether), kLanes))};
    if (!summation) {
      simd::multiply(product);
    } else if (isa::bitsOf(format) == 8 && simd::fitsInF32(*summation)) {
      simd::multiplyCoarsely(product, *summation);
    } else {
      multiplyAsChip(product, *summation);
    }
  }
}

}  // namespace tpusim::sim
