#include "compiler/lower/planner/lines.h"

namespace tpusim::compiler {
namespace {

/// The access that covers the first of the sublanes in `left`, and as many others as possible.
StridedAccess widest(const LineMap& lines, uint32_t left, const isa::Generation& chip) {
  const auto lineOf = [&](int sublane) { return lines[sublane].value_or(0); };
  const int first = std::countr_zero(left);
  StridedAccess best{lineOf(first) - first, 1, 1U << first};
  for (uint32_t others = left & (left - 1); others != 0 && best.sublanes != left;
       others &= others - 1) {
    const int second = std::countr_zero(others);
    const int64_t stride = (lineOf(second) - lineOf(first)) / (second - first);
    StridedAccess trial{lineOf(first) - first * stride, stride, 0};
    for (int sublane = first; sublane < chip.sublanes; ++sublane) {
      if (lines[sublane] == trial.offset + sublane * stride) trial.sublanes |= 1U << sublane;
    }
    trial.sublanes = isa::sublanesWithoutConflict(chip, stride, trial.sublanes & left);
    if (std::popcount(trial.sublanes) > std::popcount(best.sublanes)) best = trial;
  }
  return best;
}

isa::Operands operandsOf(const LinePort& port, const StridedAccess& lines) {
  return {port.buffer, port.base, imm(lines.offset), imm(lines.stride), imm(lines.sublanes)};
}

}  // namespace

StridedAccesses cover(const LineMap& lines, const isa::Generation& chip) {
  uint32_t left = 0;
  for (int sublane = 0; sublane < chip.sublanes; ++sublane)
    left |= lines[sublane] ? 1U << sublane : 0;
  StridedAccesses accesses;
  while (left != 0) left &= ~accesses.emplace_back(widest(lines, left, chip)).sublanes;
  return accesses;
}

Operand LinePort::load(const StridedAccesses& accesses) const {
  Operand vreg = imm(0);
  for (const StridedAccess& lines : accesses)
    vreg = emitter.integer(Alu::kOr, vreg, emitter.emit(Opcode::kVLoad, operandsOf(*this, lines)));
  return vreg;
}

void LinePort::store(const StridedAccesses& accesses, Operand value, Operand mask) const {
  for (const StridedAccess& lines : accesses) {
    isa::Operands operands = operandsOf(*this, lines);
    operands.push_back(value);
    if (mask != isa::kAllOnes) operands.push_back(mask);
    emitter.emit(mask == isa::kAllOnes ? Opcode::kVStore : Opcode::kVStoreMasked, operands);
  }
}

}  // namespace tpusim::compiler
