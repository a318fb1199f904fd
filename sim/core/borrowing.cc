#include "sim/core/borrowing.h"

#include <boost/unordered/unordered_flat_set.hpp>

namespace tpusim::sim {

std::vector<bool> loadsThatMayBorrow(const isa::Block& block) {
  std::vector<bool> may(block.instructions.size());
  // The registers that the instructions after the current one write.
  boost::unordered_flat_set<uint64_t> written;
  for (size_t position = may.size(); position-- > 0;) {
    const isa::Instruction& instruction = block.instructions[position];
    const isa::Operands& in = instruction.operands;
    may[position] = instruction.opcode == isa::Opcode::kVLoad &&
                    written.contains(instruction.result.key()) &&
                    !written.contains(in[isa::kBuffer].key());
    written.insert(
        (isa::isStore(instruction.opcode) ? in[isa::kBuffer] : instruction.result).key());
  }
  return may;
}

}  // namespace tpusim::sim
