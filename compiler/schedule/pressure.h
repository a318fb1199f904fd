// Measures the register pressure of a block in one register file.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include <algorithm>

#include "isa/program.h"

namespace tpusim::compiler {

struct Pressure {
  int peak = 0;  ///< The most values local to the block that are alive at once.
  /// The most registers that a single instruction needs for its operands and its result.
  int widest = 1;
};

template <typename IsGlobal>
Pressure pressureOf(const isa::Block& block, isa::Kind file, IsGlobal&& is_global) {
  boost::unordered_flat_set<uint32_t> live;
  Pressure pressure;
  for (size_t position = block.instructions.size(); position-- > 0;) {
    const isa::Instruction& instruction = block.instructions[position];
    if (instruction.result.kind == file && !is_global(instruction.result)) {
      live.erase(instruction.result.value);
      pressure.peak = std::max(pressure.peak, static_cast<int>(live.size()) + 1);
    }
    int width = 1;
    for (const isa::Operand operand : instruction.operands) {
      if (operand.kind != file) continue;
      ++width;
      if (!is_global(operand)) live.insert(operand.value);
    }
    pressure.widest = std::max(pressure.widest, width);
  }
  return pressure;
}

}  // namespace tpusim::compiler
