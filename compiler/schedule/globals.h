// Register allocation across blocks. A *global* is a virtual register that occurs in more than one
// block, such as a loop counter. It either keeps one of the chip's registers in every block from
// its first occurrence to its last, or it lives in memory. Values that are local to a block get
// their registers later, in bundle.h.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <vector>

#include "compiler/schedule/spill_area.h"

namespace tpusim::compiler {

using RegisterSets = EnumArray<isa::Kind, std::vector<uint32_t>>;

/// The registers that have been given to globals.
struct Reservations {
  explicit Reservations(size_t blocks) : taken(blocks) {}

  /// The chip's register for each global that has one.
  boost::unordered_flat_map<uint32_t, uint32_t> registers;
  /// For each block and register file, the registers that globals occupy.
  std::vector<RegisterSets> taken;

  bool isGlobal(isa::Operand reg) const { return registers.contains(reg.value); }
};

/// Gives registers to the globals of one file, the most used first, as long as each block keeps
/// enough for its local values. The remaining globals are rewritten into loads and stores.
void allocateGlobals(isa::Program& program, const isa::Generation& chip, isa::Kind file,
                     SpillArea& area, Reservations& reservations);

}  // namespace tpusim::compiler
