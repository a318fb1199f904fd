// The core's random numbers. Its state is two words of SMEM: a key, and a count of the vregs drawn.
// Like any memory they start undefined, so bits that were drawn without a seed are reported.
#include "compiler/lower/lowering.h"

namespace tpusim::compiler {
namespace {

enum Word : uint8_t { kKey, kCount };

isa::Operands addressOf(Lowering& l, Word word) {
  return {l.ownBuffer(
              {.name = "random state", .space = isa::Space::kSmem, .type = {Format::kU32, {2}}}),
          imm(0), imm(word)};
}

void store(Lowering& l, Word word, Operand value) {
  isa::Operands operands = addressOf(l, word);
  operands.push_back(value);
  l.emit(Opcode::kSStore, operands);
}

void lowerSeed(Lowering& l, tpu::SeedOp op) {
  // Multiplying by this spreads nearby seeds far apart.
  constexpr Operand kOddGoldenRatio = imm(0x9e3779b9);
  Operand key;
  Operand count = imm(0);
  for (const Value seed : op.getSeeds()) {
    if (key) count = l.scalar(Alu::kMul, l.scalar(Alu::kAdd, count, key), kOddGoldenRatio);
    key = l.operand(seed);
  }
  store(l, kKey, key ? key : imm(0));
  store(l, kCount, count);
}

void lowerDraw(Lowering& l, tpu::RandomBitsOp op) {
  const Operand key = l.emit(Opcode::kSLoad, addressOf(l, kKey));
  const Operand count = l.emit(Opcode::kSLoad, addressOf(l, kCount));
  Tiles result = l.resultOf(op);
  int64_t drawn = 0;
  for (Operand& vreg : result.vregs) vreg = l.compute(Opcode::kVRandom, {key, count, imm(drawn++)});
  store(l, kCount, l.scalar(Alu::kAdd, count, imm(drawn)));
  l.bind(op, result);
}

}  // namespace

bool lowerRandom(Lowering& lowering, Operation* op) {
  if (auto seed = dyn_cast<tpu::SeedOp>(op)) {
    lowerSeed(lowering, seed);
  } else if (auto draw = dyn_cast<tpu::RandomBitsOp>(op)) {
    lowerDraw(lowering, draw);
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
