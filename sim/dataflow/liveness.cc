#include "sim/dataflow/liveness.h"

#include <algorithm>

#include "isa/timing.h"
#include "isa/views.h"

namespace tpusim::sim::dataflow {
namespace {

using isa::Instruction;
using isa::Opcode;
using isa::TimingClass;

bool isStaticVectorAccess(const Instruction& instruction) {
  return (isa::isLoad(instruction.opcode) || isa::isStore(instruction.opcode)) &&
         !isa::isScalarSide(instruction.opcode) && instruction.operands[isa::kBase].isImmediate();
}

/// Whether the block uses anything that an earlier block left in an MXU or an XLU, or leaves
/// anything there itself. Weights that stay latched count only if a block multiplies by them.
bool sharesUnits(const isa::Block& block, const isa::Generation& chip) {
  struct Unit {
    bool has_weights = false;
    bool is_transposing = false;
    std::array<bool, isa::kStagingRegisters> is_staged{};
    boost::unordered_flat_set<int> sums;
  };
  std::array<Unit, isa::kMaxUnits> units;
  for (const Instruction& instruction : block.instructions) {
    Unit& unit = units[instruction.unit];
    const TimingClass timing = instruction.info().timing;
    if (timing == TimingClass::kTranspose) {
      unit.is_transposing = instruction.opcode != Opcode::kVXposeEnd;
    } else if (timing == TimingClass::kMatPush) {
      unit.is_staged[isa::stagingRegisterOf(instruction)] = true;
    } else if (timing == TimingClass::kMatLatch) {
      if (!std::exchange(unit.is_staged[isa::stagingRegisterOf(instruction)], false)) return true;
      unit.has_weights = true;
    } else if (timing == TimingClass::kMatMul && !unit.has_weights) {
      return true;
    } else if (instruction.opcode == Opcode::kMatMulAcc) {
      const auto [first, end] = isa::accumulatorsOf(chip, instruction);
      for (int sum = first; sum < end; ++sum) unit.sums.insert(sum);
    } else if (instruction.opcode == Opcode::kPopAcc) {
      unit.sums.erase(instruction.operands[0].asSigned());
    }
  }
  return std::ranges::any_of(units, [](const Unit& unit) {
    return unit.is_transposing || std::ranges::count(unit.is_staged, true) > 0 ||
           !unit.sums.empty();
  });
}

}  // namespace

Liveness::Liveness(const isa::Program& program, const isa::Generation& chip)
    : buffers_(program.buffers.size()) {
  for (const isa::Block& block : program.blocks) {
    for (const Instruction& instruction : block.instructions) {
      if (isStaticVectorAccess(instruction) || instruction.opcode == Opcode::kOrder) continue;
      for (const isa::Operand operand : instruction.operands) {
        if (operand.kind == isa::Kind::kBuffer)
          buffers_[isa::baseOf(program, operand.value)].is_all_live = true;
      }
    }
  }
  for (const isa::Block& block : program.blocks) {
    addRegistersOf(block);
    addMemoryOf(block);
    are_units_live_ = are_units_live_ || sharesUnits(block, chip);
  }
}

void Liveness::addRegistersOf(const isa::Block& block) {
  boost::unordered_flat_set<uint64_t> written;
  for (const Instruction& instruction : block.instructions) {
    for (const isa::Operand operand : instruction.operands) {
      if (operand.isRegister() && !written.contains(operand.key()))
        registers_.insert(operand.key());
    }
    written.insert(instruction.result.key());
  }
}

void Liveness::addMemoryOf(const isa::Block& block) {
  boost::unordered_flat_set<std::pair<uint32_t, int64_t>> written;
  for (const Instruction& access : block.instructions) {
    if (!isStaticVectorAccess(access)) continue;
    const uint32_t buffer = access.operands[isa::kBuffer].value;
    if (buffers_[buffer].is_all_live) continue;
    isa::forEachLine(access, [&](int64_t offset, int /*sublane*/) {
      const int64_t line = access.operands[isa::kBase].asSigned() + offset;
      // A masked store keeps part of the line, and so counts as a read.
      if (access.opcode == Opcode::kVStore) {
        written.emplace(buffer, line);
      } else if (!written.contains({buffer, line})) {
        buffers_[buffer].live_lines.insert(line);
      }
    });
  }
}

bool Liveness::isLive(uint32_t buffer, int64_t line) const {
  return buffers_[buffer].is_all_live || buffers_[buffer].live_lines.contains(line);
}

}  // namespace tpusim::sim::dataflow
