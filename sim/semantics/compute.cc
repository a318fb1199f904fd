#include "sim/semantics/compute.h"

#include <algorithm>
#include <numeric>

#include "sim/semantics/lanes.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

using isa::Opcode;

namespace {

/// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

void drawRandom(uint32_t key, uint32_t count, Destination out) {
  uint64_t state = scramble(uint64_t{key} << 32 | count);
  std::generate_n(out.words, isa::TensorCore::kLanes * out.sublanes,
                  [&] { return static_cast<uint32_t>(scramble(state += 0x9e3779b97f4a7c15)); });
}

}  // namespace

void compute(const isa::Instruction& instruction, const Inputs& inputs,
             std::span<const uint32_t> scalars, Destination out) {
  const isa::Operands& operands = instruction.operands;
  const auto [a, b, c] = inputs;
  const isa::Format format = instruction.format;
  const size_t words = out.size;
  const auto word = [&](size_t position) {
    const isa::Operand operand = operands[position];
    return operand.isImmediate() ? operand.value : scalars[operand.value];
  };
  const auto number = [&](size_t position) { return static_cast<int32_t>(word(position)); };
  if (isa::isScan(instruction.opcode)) return scanLanes(instruction, a, b, out);
  switch (instruction.opcode) {
    case Opcode::kVSelect: return simd::select(a, b, c, out.words, words);
    case Opcode::kVSplat: return simd::fill(word(0), out.words, words);
    case Opcode::kVLaneSeq: return std::iota(out.words, out.words + words, 0);
    case Opcode::kVRandom: return drawRandom(word(0), word(1) + word(2), out);
    case Opcode::kVCvt: return simd::convert(format, instruction.to, a, out.words, words);
    case Opcode::kVPack:
    case Opcode::kMPack: return pack(format, instruction.to, a, b, out);
    case Opcode::kVUnpack: return unpack(format, instruction.to, a, number(1), out);
    case Opcode::kMCreate:
      return createMask(format, number(0), number(1), number(2), number(3), out);
    case Opcode::kVRotSublane: return rotateSublanes(a, number(1), out);
    case Opcode::kVPermSublane:
      return permuteSublanes(a, operands[1].value | uint64_t{operands[2].value} << 32, out);
    case Opcode::kVGatherSublane: return gatherSublanes(a, b, out);
    case Opcode::kVGatherLane: return gatherLanes(a, b, out);
    case Opcode::kVLaneDigits:
      return spreadDigits(operands[0].value | uint64_t{operands[1].value} << 32, out);
    case Opcode::kVPermuteLanes: return permuteLanes(a, b, number(2), out);
    case Opcode::kVCombineLow: return combineHalves(a, b, 0, out);
    case Opcode::kVCombineHigh: return combineHalves(a, b, 1, out);
    case Opcode::kVRotLane: return rotateLanes(a, number(1), out);
    case Opcode::kVBcastLane: return broadcastLane(a, number(1), out);
    case Opcode::kVAddLanes:
    case Opcode::kVMinLanes:
    case Opcode::kVMaxLanes: return reduceLanes(instruction.info().alu, format, a, out);
    default: return simd::evaluate(instruction.info().alu, format, a, b ? b : a, out.words, words);
  }
}

}  // namespace tpusim::sim
