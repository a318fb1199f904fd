#include "sim/checks/taint.h"

#include "sim/simd/simd.h"

namespace tpusim::sim {
namespace {

using isa::Alu;
using isa::Format;

/// For each element of `bits` that has any bit set, sets all its bits.
void smear(const uint32_t* in, int bits, uint32_t* out, size_t count) {
  const uint32_t field = isa::lowBits(bits);
  const uint32_t tops = ~0U / field << (bits - 1);
  for (size_t i = 0; i < count; ++i) {
    // Adding the low bits' maximum carries into the top bit if any of them is set.
    const uint32_t any = (((in[i] & ~tops) + ~tops) | in[i]) & tops;
    out[i] = any | (any - (any >> (bits - 1)));
  }
}

/// In a cumulative scan, a lane depends on the selected lanes up to itself. In the other scans, it
/// depends on all selected lanes.
void spreadOverLanes(const isa::Instruction& scan, const uint32_t* mask, const uint32_t* in_values,
                     const uint32_t* in_mask, uint32_t* out) {
  const int lanes = scan.operands[2].asSigned();
  const bool looks_ahead =
      scan.opcode == isa::Opcode::kVScanLast || scan.opcode == isa::Opcode::kVSort;
  for (int lane = 0; lane < lanes; ++lane) {
    if (in_mask[lane] == 0 && (mask[lane] == 0 || in_values[lane] == 0)) continue;
    std::fill(out + (looks_ahead ? 0 : lane), out + lanes, ~0U);
    return;
  }
}

}  // namespace

void spread(const isa::Instruction& instruction, const Inputs& values, const Inputs& undefined,
            CoreView core, VregPool& pool, Vreg out) {
  const size_t count = pool.words();
  const Destination destination{out, pool.sublanes()};
  const isa::OpcodeInfo& info = instruction.info();
  const auto [a, b, c] = undefined;
  const auto merge = [&](const uint32_t* more) {
    simd::evaluate(Alu::kOr, Format::kNone, out, more, out, count);
  };

  if (instruction.opcode == isa::Opcode::kVSelect) {
    simd::select(values[0], b, c, out, count);
    return merge(a);
  }
  if (instruction.opcode == isa::Opcode::kVGatherSublane ||
      instruction.opcode == isa::Opcode::kVGatherLane ||
      instruction.opcode == isa::Opcode::kVPermuteLanes) {
    compute(instruction, {a, values[1]}, core.scalars(), destination);
    for (size_t i = 0; i < count; ++i) out[i] |= b[i] ? ~0U : 0;
    return;
  }
  if (isa::isScan(instruction.opcode)) {
    std::fill_n(out, count, 0);
    return spreadOverLanes(instruction, values[1], a, b, out);
  }
  if (info.formats == isa::Formats::kPack || info.formats == isa::Formats::kUnpack) {
    const int bits = isa::bitsOf(instruction.format);
    const std::array<Vreg, 2> whole{pool.take(), pool.take()};
    smear(a, bits, whole[0], count);
    smear(b, bits, whole[1], count);
    isa::Instruction on_signs = instruction;
    on_signs.format = isa::integerFormat(bits, true);
    on_signs.to = isa::integerFormat(isa::bitsOf(instruction.to), true);
    compute(on_signs, {whole[0], whole[1]}, core.scalars(), destination);
    for (Vreg vreg : whole) pool.release(vreg);
    return;
  }
  if (info.timing == isa::TimingClass::kReduce) {
    reduceLanes(Alu::kOr, Format::kNone, a, destination);
    return smear(out, 32, out, count);
  }
  switch (info.alu) {
    case Alu::kAnd:
    case Alu::kOr: {
      const uint32_t flip = info.alu == Alu::kOr ? ~0U : 0;
      for (size_t i = 0; i < count; ++i) {
        out[i] = (a[i] & b[i]) | (a[i] & (values[1][i] ^ flip)) | (b[i] & (values[0][i] ^ flip));
      }
      return;
    }
    case Alu::kShiftLeft:
    case Alu::kShiftRight:
    case Alu::kShiftRightSigned:
      simd::evaluate(info.alu, Format::kNone, a, values[1], out, count);
      for (size_t i = 0; i < count; ++i) out[i] |= b[i] ? ~0U : 0;
      return;
    case Alu::kAdd:
      if (isa::isFloat(instruction.format)) break;
      // The emulated casts add to several packed elements in one word, so an undefined bit must not
      // spoil the whole word. A carry counts only as far as it can reach, which is the bits in
      // which the least and the greatest possible sums differ.
      for (size_t i = 0; i < count; ++i) {
        const uint32_t least = (values[0][i] & ~a[i]) + (values[1][i] & ~b[i]);
        const uint32_t greatest = (values[0][i] | a[i]) + (values[1][i] | b[i]);
        out[i] = a[i] | b[i] | (least ^ greatest);
      }
      return;
    case Alu::kMove:
    case Alu::kXor: return simd::evaluate(Alu::kOr, Format::kNone, a, b, out, count);
    default: break;
  }
  if (info.alu == Alu::kNone && info.formats == isa::Formats::kNone)
    return compute(instruction, undefined, core.scalars(), destination);
  simd::evaluate(Alu::kOr, Format::kNone, a, b, out, count);
  smear(out, isa::bitsOf(instruction.format), out, count);
}

uint32_t spreadScalar(const isa::Instruction& instruction, std::array<uint32_t, 2> values,
                      std::array<uint32_t, 2> undefined) {
  const Alu alu = instruction.info().alu;
  const auto [a, b] = undefined;
  switch (alu) {
    case Alu::kAnd: return (a & b) | (a & values[1]) | (b & values[0]);
    case Alu::kOr: return (a & b) | (a & ~values[1]) | (b & ~values[0]);
    case Alu::kMove:
    case Alu::kXor: return a | b;
    case Alu::kShiftLeft:
    case Alu::kShiftRight:
    case Alu::kShiftRightSigned: return b ? ~0U : isa::evaluate(alu, Format::kNone, a, values[1]);
    case Alu::kMul: {
      // An undefined integer times zero is zero. That does not hold for a float, which may be a
      // NaN.
      const bool has_zero = (a == 0 && values[0] == 0) || (b == 0 && values[1] == 0);
      return has_zero && !isa::isFloat(instruction.format) ? 0 : ~0U;
    }
    default: return isa::isComparison(alu) ? 1 : ~0U;
  }
}

}  // namespace tpusim::sim
