#include "sim/core/vector_unit.h"

#include <algorithm>
#include <numeric>

#include "isa/error.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

using isa::Instruction;
using isa::kLanes;
using isa::Opcode;

VectorUnit::VectorUnit(const isa::Generation& chip, MxuNumerics numerics, ScalarUnit& scalars,
                       std::vector<Storage>& memory)
    : scalars_(scalars), memory_(memory), pool_(chip.sublanes) {
  for (const isa::Kind file : {isa::Kind::kVector, isa::Kind::kMask}) {
    registers_[file].resize(chip.registers[file]);
    std::ranges::generate(registers_[file], [&] { return pool_.take(); });
  }
  for (int i = 0; i < chip.mxu.count; ++i) mxus_.emplace_back(chip, numerics, pool_);
}

const uint32_t* VectorUnit::read(isa::Operand operand) {
  if (operand.isRegister()) return registers_[operand.kind][operand.value];
  if (!operand) return nullptr;
  Vreg& splat = immediates_[operand.value];
  if (!splat) std::fill_n(splat = pool_.take(), pool_.words(), operand.value);
  return splat;
}

void VectorUnit::deliver(const Instruction& instruction, Vreg vreg) {
  if (const isa::Operand result = instruction.result) {
    pool_.release(std::exchange(registers_[result.kind][result.value], vreg));
  } else {
    queues_[isa::infoOf(instruction.info().timing).fills][instruction.unit].push_back(vreg);
  }
}

void VectorUnit::execute(const Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  switch (instruction.opcode) {
    case Opcode::kVStore:
    case Opcode::kVStoreMasked: return store(instruction);
    case Opcode::kVToScalar: return scalars_.receive(instruction.result, read(in[0])[0]);
    case Opcode::kVXpose:
    case Opcode::kVXposeEnd: return feedTranspose(instruction);
    case Opcode::kMatPush:
    case Opcode::kMatPushXpose:
    case Opcode::kMatPushSplit:
    case Opcode::kMatPushSplitXpose:
      return mxus_[instruction.unit].push(instruction, {read(in[0]), read(in[1])});
    case Opcode::kMatMulAcc:
      return mxus_[instruction.unit].accumulate(instruction.format, {read(in[0]), read(in[1])},
                                                in[2].asSigned());
    case Opcode::kPopAcc:
      return deliver(instruction, mxus_[instruction.unit].takeSum(in[0].asSigned()));
    case Opcode::kMatLatch: return mxus_[instruction.unit].latch();
    case Opcode::kMatMul:
      return mxus_[instruction.unit].multiply(instruction.format, {read(in[0]), read(in[1])},
                                              queues_[isa::Queue::kMat][instruction.unit]);
    default: break;
  }
  if (const isa::Queue popped = isa::queuePoppedBy(instruction.opcode);
      popped != isa::Queue::kNone) {
    VregQueue& queue = queues_[popped][instruction.unit];
    deliver(instruction, queue.front());
    return queue.pop_front();
  }
  Vreg out = pool_.take();
  compute(instruction, {out, pool_.sublanes()});
  deliver(instruction, out);
}

void VectorUnit::compute(const Instruction& instruction, Destination out) {
  const isa::Operands& in = instruction.operands;
  const isa::Format format = instruction.format;
  const size_t words = pool_.words();
  const auto number = [&](size_t position) { return scalars_.readSigned(in[position]); };
  switch (instruction.opcode) {
    case Opcode::kVLoad: return load(instruction, out);
    case Opcode::kVSelect:
      return simd::select(read(in[0]), read(in[1]), read(in[2]), out.words, words);
    case Opcode::kVSplat: return std::fill(out.words, out.words + words, scalars_.read(in[0]));
    case Opcode::kVLaneSeq: return std::iota(out.words, out.words + words, 0);
    case Opcode::kVCvt: return simd::convert(format, instruction.to, read(in[0]), out.words, words);
    case Opcode::kVPack:
    case Opcode::kMPack: return pack(format, instruction.to, read(in[0]), read(in[1]), out);
    case Opcode::kVUnpack: return unpack(format, instruction.to, read(in[0]), number(1), out);
    case Opcode::kMCreate:
      return createMask(format, number(0), number(1), number(2), number(3), out);
    case Opcode::kVRotSublane: return rotateSublanes(read(in[0]), number(1), out);
    case Opcode::kVPermSublane:
      return permuteSublanes(read(in[0]), in[1].value | uint64_t{in[2].value} << 32, out);
    case Opcode::kVCombineLow: return combineHalves(read(in[0]), read(in[1]), 0, out);
    case Opcode::kVCombineHigh: return combineHalves(read(in[0]), read(in[1]), 1, out);
    case Opcode::kVRotLane: return rotateLanes(read(in[0]), number(1), out);
    case Opcode::kVBcastLane: return broadcastLane(read(in[0]), number(1), out);
    case Opcode::kVAddLanes:
    case Opcode::kVMinLanes:
    case Opcode::kVMaxLanes: return reduceLanes(instruction.info().alu, format, read(in[0]), out);
    default:
      return simd::evaluate(instruction.info().alu, format, read(in.front()), read(in.back()),
                            out.words, words);
  }
}

void VectorUnit::load(const Instruction& instruction, Destination out) {
  const Storage& storage = memory_[instruction.operands[isa::kBuffer].value];
  const int64_t base = scalars_.readSigned(instruction.operands[isa::kBase]);
  if (instruction.operands[isa::kSublanes].value != isa::lowBits(out.sublanes)) {
    std::fill_n(out.words, pool_.words(), 0);
  }
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    checkAddress(storage, base + offset);
    std::copy_n(storage.line(base + offset), kLanes, sublaneOf(out.words, sublane));
  });
}

void VectorUnit::store(const Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  Storage& storage = memory_[in[isa::kBuffer].value];
  const int64_t base = scalars_.readSigned(in[isa::kBase]);
  const uint32_t* value = read(in[isa::kStored]);
  const bool masked = instruction.opcode == Opcode::kVStoreMasked;
  const uint32_t* mask = read(masked ? in[isa::kStoreMask] : isa::kAllOnes);
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    checkAddress(storage, base + offset);
    uint32_t* line = storage.line(base + offset);
    const uint32_t* line_mask = sublaneOf(mask, sublane);
    if (masked) {
      simd::select(line_mask, sublaneOf(value, sublane), line, line, kLanes);
    } else {
      std::copy_n(sublaneOf(value, sublane), kLanes, line);
    }
    if (storage.origins().empty()) return;
    const int bits = isa::bitsOf(storage.buffer().type.format);
    for (int slot = 0; slot < 32 / bits; ++slot) {
      for (int lane = 0; lane < kLanes; ++lane) {
        if ((line_mask[lane] >> (slot * bits) & 1) == 0) continue;
        storage.origins()[storage.originOf(isa::Place{base + offset, lane, slot})] =
            instruction.site;
      }
    }
  });
}

void VectorUnit::feedTranspose(const Instruction& instruction) {
  std::vector<Vreg>& rows = transposing_[instruction.unit];
  std::copy_n(read(instruction.operands[0]), pool_.words(), rows.emplace_back(pool_.take()));
  if (instruction.opcode != Opcode::kVXposeEnd) return;
  for (int number = 0; number < instruction.operands[1].asSigned(); ++number) {
    Vreg out = pool_.take();
    transpose(rows, number, {out, pool_.sublanes()});
    deliver(instruction, out);
  }
  for (Vreg row : rows) pool_.release(row);
  rows.clear();
}

}  // namespace tpusim::sim
