#include "compiler/schedule/data_flow.h"

#include <algorithm>
#include <utility>

#include "isa/timing.h"
#include "isa/views.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;
using isa::Opcode;
using isa::Operand;

/// The worklist of a backward slice. It marks registers, and yields each instruction that writes a
/// marked one.
class BackwardSlice {
 public:
  explicit BackwardSlice(const isa::Program& program)
      : writers_(registerCount(program)), marked_(writers_.size()) {
    for (const isa::Block& block : program.blocks) {
      for (const Instruction& instruction : block.instructions) {
        if (instruction.result) writers_[instruction.result.value].push_back(&instruction);
      }
    }
  }

  bool isMarked(Operand reg) const { return marked_[reg.value]; }

  void mark(Operand operand) {
    if (!operand.isRegister() || isMarked(operand)) return;
    marked_[operand.value] = true;
    pending_.insert(pending_.end(), writers_[operand.value].begin(), writers_[operand.value].end());
  }
  void markOperands(const Instruction& instruction) {
    for (const Operand operand : instruction.operands) mark(operand);
  }

  /// The next writer still to be visited, or null.
  const Instruction* next() {
    if (pending_.empty()) return nullptr;
    const Instruction* instruction = pending_.back();
    pending_.pop_back();
    return instruction;
  }

 private:
  std::vector<boost::container::small_vector<const Instruction*, 1>> writers_;
  std::vector<bool> marked_;
  std::vector<const Instruction*> pending_;
};

template <typename Visit>
void forEachInstruction(const isa::Program& program, Visit&& visit) {
  for (const isa::Block& block : program.blocks) std::ranges::for_each(block.instructions, visit);
}

bool isRemovable(const Instruction& instruction) {
  return instruction.result && !isa::isPop(instruction.opcode);
}

}  // namespace

uint32_t registerCount(const isa::Program& program) {
  uint32_t count = 0;
  forEachInstruction(program, [&](const Instruction& instruction) {
    if (instruction.result) count = std::max(count, instruction.result.value + 1);
    for (const Operand operand : instruction.operands) {
      if (operand.isRegister()) count = std::max(count, operand.value + 1);
    }
  });
  return count;
}

void removeDeadCode(isa::Program& program) {
  BackwardSlice live(program);
  forEachInstruction(program, [&](const Instruction& instruction) {
    if (!isRemovable(instruction)) live.markOperands(instruction);
  });
  while (const Instruction* writer = live.next()) live.markOperands(*writer);
  for (isa::Block& block : program.blocks) {
    std::erase_if(block.instructions, [&](const Instruction& instruction) {
      return isRemovable(instruction) && !live.isMarked(instruction.result);
    });
  }
}

void markControlInputs(isa::Program& program) {
  BackwardSlice slice(program);
  std::vector<const Instruction*> memory_writers;
  forEachInstruction(program, [&](const Instruction& instruction) {
    const bool is_access = isa::isLoad(instruction.opcode) || isa::isStore(instruction.opcode);
    if (is_access) slice.mark(instruction.operands[isa::kBase]);
    if (isa::isLaneAccess(instruction.opcode)) {
      for (const Operand bound : isa::laneOperandsOf(instruction).box.bounds) slice.mark(bound);
    }
    if (isa::endsBlock(instruction.opcode) || instruction.opcode == Opcode::kSemRead ||
        instruction.info().timing == isa::TimingClass::kFree) {
      slice.markOperands(instruction);
    }
    if (isa::writesMemory(instruction.opcode) || isa::isDma(instruction.opcode) ||
        instruction.opcode == Opcode::kFetchAndAdd)
      memory_writers.push_back(&instruction);
  });

  EnumArray<Opcode, bool> fed{};
  for (bool grew = true; std::exchange(grew, false);) {
    const auto markBuffer = [&](uint32_t buffer) {
      grew |= !std::exchange(program.buffers[buffer].is_control_input, true);
    };
    for (const Instruction* writer : memory_writers) {
      if (writer->opcode == Opcode::kFetchAndAdd) {
        if (program.buffers[writer->operands.back().value].is_control_input)
          markBuffer(writer->operands[0].value);
      } else if (isa::isDma(writer->opcode)) {
        const isa::DmaOperands dma = isa::dmaOperandsOf(program, *writer);
        if (dma.stream) markBuffer(isa::baseOf(program, dma.stream->rows.buffer));
        if (program.buffers[isa::baseOf(program, dma.target.buffer)].is_control_input)
          markBuffer(isa::baseOf(program, dma.source.buffer));
      } else if (program.buffers[writer->operands[isa::kBuffer].value].is_control_input) {
        slice.markOperands(*writer);
        program.needs_values |= isa::isLaneStore(writer->opcode);
      }
    }
    while (const Instruction* writer = slice.next()) {
      slice.markOperands(*writer);
      if (isa::isLoad(writer->opcode) || isa::isLaneAccess(writer->opcode))
        markBuffer(writer->operands[isa::kBuffer].value);
      program.needs_values |= !isa::isScalarSide(writer->opcode);
      // A pop depends on whatever was fed to a unit of its kind.
      if (!isa::isPop(writer->opcode) || std::exchange(fed[writer->opcode], true)) continue;
      forEachInstruction(program, [&](const Instruction& feeder) {
        if (!feeder.result && isa::unitKindOf(feeder.opcode) == isa::unitKindOf(writer->opcode))
          slice.markOperands(feeder);
      });
    }
  }
  for (const isa::Buffer& buffer : program.buffers)
    program.needs_values |= buffer.is_control_input && buffer.space == isa::Space::kVmem;
}

}  // namespace tpusim::compiler
