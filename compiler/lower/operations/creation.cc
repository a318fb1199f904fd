// Lowers the operations that create a vector: constants, splats and iotas.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/lower/lowering.h"

namespace tpusim::compiler {
namespace {

using enum isa::Alu;

void bindSplat(Lowering& l, Operation* op, Operand scalar) {
  const Value value = op->getResult(0);
  if (fileOf(value.getType()) == Kind::kScalar) return l.bind(value, scalar);
  Tiles result = l.resultOf(op);
  llvm::fill(result.vregs, isMask(value.getType()) ? splatMask(l, scalar)
                                                   : splat(l, scalar, result.layout().bits));
  l.bind(value, result);
}

/// A vreg in which each word holds its own coordinate in the window along `direction`. It applies
/// the layout's map to the word's position.
Operand coordinates(Emitter& e, const Layout& layout, Direction direction) {
  const uint32_t unit = Layout::encode(direction == kRows ? Pair{1, 0} : Pair{0, 1});
  // Bits that move by the same distance move together.
  std::map<int, uint32_t> bits_by_shift;
  for (const auto [input, basis] : llvm::enumerate(layout.map.bases())) {
    for (int output = 0; 1 << output < layout.window(direction); ++output) {
      if (basis & unit << output) bits_by_shift[static_cast<int>(input) - output] |= 1U << output;
    }
  }
  Operand sum = imm(0);
  for (const auto [shift, bits] : bits_by_shift) {
    const Operand moved = e.integer(shift >= 0 ? kShiftRight : kShiftLeft,
                                    e.compute(Opcode::kVLaneSeq, {}), imm(std::abs(shift)));
    sum = e.integer(kXor, sum, e.integer(kAnd, moved, imm(bits)));
  }
  return sum;
}

void lowerIota(Lowering& l, tpu::IotaOp iota) {
  Tiles result = l.resultOf(iota);
  const Layout& layout = result.layout();
  Shape weights(result.shape().size(), 0);
  int64_t weight = 1;
  for (const int32_t axis : llvm::reverse(iota.getDimensions()))
    weights[axis] = std::exchange(weight, weight * result.shape()[axis]);

  Operand inside = imm(0);
  for (const Direction direction : {kRows, kColumns}) {
    const int axis = layout.axes[direction];
    if (axis == kNoAxis || weights[axis] == 0) continue;
    inside = l.integer(kAdd, inside,
                       l.integer(kMul, coordinates(l, layout, direction), imm(weights[axis])));
  }
  result.generate([&](const Index& cell) {
    Index corner = cell;
    for (const Direction direction : {kRows, kColumns}) {
      if (layout.axes[direction] != kNoAxis)
        corner[layout.axes[direction]] = result.originOf(cell, 0)[direction];
    }
    return l.integer(
        kAdd, inside,
        imm(std::inner_product(corner.begin(), corner.end(), weights.begin(), int64_t{0})));
  });
  l.bind(iota, result);
}

}  // namespace

bool lowerCreation(Lowering& lowering, Operation* op) {
  if (llvm::isa<arith::ConstantOp>(op)) {
    const std::optional<uint32_t> code = constantCodeOf(op->getResult(0));
    if (!code) unsupported(op, "a constant vector whose elements differ");
    bindSplat(lowering, op, imm(*code));
  } else if (llvm::isa<vector::BroadcastOp>(op) &&
             fileOf(op->getOperand(0).getType()) == Kind::kScalar) {
    bindSplat(lowering, op, lowering.operand(op->getOperand(0)));
  } else if (auto iota = dyn_cast<tpu::IotaOp>(op)) {
    lowerIota(lowering, iota);
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
