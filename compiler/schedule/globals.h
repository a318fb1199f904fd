// A *global* is a virtual register that occurs in more than one block. It either keeps one register
// in every block from its first to its last, or lives in memory.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <vector>

#include "compiler/schedule/spill_area.h"

namespace tpusim::compiler {

using RegisterSets = EnumArray<isa::Kind, std::vector<uint32_t>>;

struct Reservations {
  explicit Reservations(size_t blocks) : taken(blocks) {}

  /// From virtual register to the chip's.
  boost::unordered_flat_map<uint32_t, uint32_t> registers;
  /// By block and file, the registers that globals hold.
  std::vector<RegisterSets> taken;

  bool isGlobal(isa::Operand reg) const { return registers.contains(reg.value); }
};

/// Gives registers to the globals of one file, the most used first, while each block keeps enough
/// for its own values. Rewrites the other globals into loads and stores.
void allocateGlobals(isa::Program& program, const isa::Generation& chip, isa::Kind file,
                     SpillArea& area, Reservations& reservations);

}  // namespace tpusim::compiler
