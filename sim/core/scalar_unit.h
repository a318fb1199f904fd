// The scalar registers, and the instructions that compute with them.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "isa/generation.h"
#include "isa/program.h"
#include "sim/checks/stray_loads.h"
#include "sim/memory/box.h"

namespace tpusim::sim {

/// Where a core is in its launch.
struct Position {
  int device;
  int devices;
  int core;
};

/// A fault throws an `Error` that says what went wrong; the core adds where.
class ScalarUnit {
 public:
  ScalarUnit(const isa::Program& program, const isa::Generation& chip, std::vector<Storage>& memory,
             const StrayLoads& stray_loads, Position position);

  /// Any scalar-side instruction but those that end a block.
  void execute(const isa::Instruction& instruction);

  uint32_t read(isa::Operand operand) const {
    return operand.isImmediate() ? operand.value : registers_[operand.value];
  }
  int32_t readSigned(isa::Operand operand) const { return static_cast<int32_t>(read(operand)); }
  int64_t& semaphore(isa::Operand buffer, isa::Operand index);

  /// Takes a word from the vector side, for `result` if there is one, or else for `spop`.
  void receive(isa::Operand result, uint32_t word);

  /// The element that `sld` or `sst` names, which its buffer may not have.
  int64_t elementOf(const isa::Instruction& access) const;
  /// What a load finds at an address outside its buffer. Faults unless `check.load` foresaw that.
  uint32_t strayWord(const isa::Instruction& load, int64_t address) const;
  /// The box that these registers name in some core's memory. It may be out of bounds.
  Box boxOf(const isa::BoxOperands& operands, std::vector<Storage>& memory) const;
  /// Empty before the first step, and without a grid.
  const Index& gridStep() const { return grid_step_; }

 private:
  const isa::Program& program_;
  std::vector<Storage>& memory_;
  const StrayLoads& stray_loads_;
  Position position_;
  std::vector<uint32_t> registers_;
  std::deque<uint32_t> from_vector_;
  Index grid_step_;
};

/// Faults unless `address` is one of the storage's lines or elements.
void checkAddress(const Storage& storage, int64_t address);

}  // namespace tpusim::sim
