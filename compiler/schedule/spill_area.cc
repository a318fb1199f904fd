#include "compiler/schedule/spill_area.h"

#include "compiler/schedule/data_flow.h"

namespace tpusim::compiler {

using isa::imm;
using isa::Instruction;
using isa::Kind;
using isa::Opcode;
using isa::Operand;

SpillArea::SpillArea(isa::Program& program, const isa::Generation& chip)
    : program_(program), sublanes_(chip.sublanes), next_register_(registerCount(program)) {}

uint32_t SpillArea::globalSlot(Kind file) {
  if (file == Kind::kMask) return newRegister(Kind::kVector).value;
  if (!buffers_[file]) {
    buffers_[file] = {Kind::kBuffer, static_cast<uint32_t>(program_.buffers.size())};
    isa::Buffer buffer{.name = "spills",
                       .space = isa::Space::kSmem,
                       .role = isa::Role::kInternal,
                       .type = {isa::Format::kU32, {0}}};
    if (file == Kind::kVector) {
      buffer.space = isa::Space::kVmem;
      buffer.type.shape = {0, sublanes_, isa::TensorCore::kLanes};
      buffer.tiling = {2, sublanes_};
    }
    program_.buffers.push_back(buffer);
  }
  return program_.buffers[buffers_[file].value].type.shape[0]++;
}

uint32_t SpillArea::localSlot(Kind file, size_t number) {
  // A virtual register that is written once stays inside its block.
  if (file == Kind::kMask) return globalSlot(file);
  while (local_slots_[file].size() <= number) local_slots_[file].push_back(globalSlot(file));
  return local_slots_[file][number];
}

bool SpillArea::holds(Operand buffer) const {
  return buffer == buffers_[Kind::kVector] || buffer == buffers_[Kind::kScalar];
}

void SpillArea::shrinkToFit() {
  for (const Kind file : {Kind::kVector, Kind::kScalar}) {
    if (!buffers_[file]) continue;
    int64_t slots = 0;
    for (const isa::Block& block : program_.blocks) {
      for (const Instruction& instruction : block.instructions) {
        if (instruction.operands.empty() || instruction.operands[isa::kBuffer] != buffers_[file])
          continue;
        slots = std::max<int64_t>(slots, 1 + instruction.operands[isa::kOffset].value /
                                                 (file == Kind::kVector ? sublanes_ : 1));
      }
    }
    program_.buffers[buffers_[file].value].type.shape[0] = slots;
  }
}

Instruction SpillArea::access(Opcode opcode, Kind file, uint32_t slot,
                              const Instruction& near) const {
  Instruction instruction{.opcode = opcode, .cause = isa::Cause::kSpill, .site = near.site};
  if (file == Kind::kScalar) instruction.operands = {buffers_[file], imm(0), imm(slot)};
  if (file == Kind::kVector) {
    instruction.operands = {buffers_[file], imm(0), imm(int64_t{slot} * sublanes_), imm(1),
                            imm(isa::lowBits(sublanes_))};
  }
  return instruction;
}

Instruction SpillArea::save(Operand value, uint32_t slot, const Instruction& near) const {
  constexpr Opcode kByFile[] = {Opcode::kVSelect, Opcode::kVStore, Opcode::kSStore};
  Instruction instruction =
      access(kByFile[static_cast<size_t>(value.kind)], value.kind, slot, near);
  instruction.operands.push_back(value);
  if (value.kind == Kind::kMask) {
    instruction.operands.insert(instruction.operands.end(), {isa::kAllOnes, imm(0)});
    instruction.result = {Kind::kVector, slot};
  }
  return instruction;
}

Instruction SpillArea::restore(Operand value, uint32_t slot, const Instruction& near) const {
  constexpr Opcode kByFile[] = {Opcode::kMMov, Opcode::kVLoad, Opcode::kSLoad};
  Instruction instruction =
      access(kByFile[static_cast<size_t>(value.kind)], value.kind, slot, near);
  if (value.kind == Kind::kMask) instruction.operands = {Operand{Kind::kVector, slot}};
  instruction.result = value;
  return instruction;
}

}  // namespace tpusim::compiler
