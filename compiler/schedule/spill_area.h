// Where values go when the registers are full: vregs to VMEM, scalars to SMEM, and masks to vregs.
#pragma once

#include <cstdint>
#include <optional>

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

class SpillArea {
 public:
  SpillArea(isa::Program& program, const isa::Generation& chip);

  isa::Operand newRegister(isa::Kind file) { return {file, next_register_++}; }

  /// A spill slot that belongs to one value in all blocks.
  uint32_t globalSlot(isa::Kind file);
  /// A slot for use within one block. Each block numbers them from zero.
  uint32_t localSlot(isa::Kind file, size_t number);

  /// The instructions that store a value to a slot and load it back. They take their site from
  /// `near`.
  isa::Instruction save(isa::Operand value, uint32_t slot, const isa::Instruction& near) const;
  isa::Instruction restore(isa::Operand value, uint32_t slot, const isa::Instruction& near) const;

  bool holds(isa::Operand buffer) const;
  /// Frees the slots that were used only by schedules which were tried and discarded.
  void shrinkToFit();

 private:
  isa::Instruction access(isa::Opcode opcode, isa::Kind file, uint32_t slot,
                          const isa::Instruction& near) const;

  isa::Program& program_;
  int sublanes_;
  uint32_t next_register_;
  EnumArray<isa::Kind, isa::Operand> buffers_{};
  EnumArray<isa::Kind, std::vector<uint32_t>> local_slots_;
};

}  // namespace tpusim::compiler
