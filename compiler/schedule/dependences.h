// The order that memory and the units' state impose on a block, apart from that of its registers.
#pragma once

#include <boost/container/small_vector.hpp>

#include <vector>

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

struct Dependence {
  uint32_t on;  ///< The position of an earlier instruction.
  /// Whether its latency must pass. If not, the same cycle will do.
  bool on_result;
  bool is_operand = false;  ///< The later instruction reads the earlier one's register.
};
using Dependences = boost::container::small_vector<Dependence, 2>;

/// Puts an `order` between accesses to a buffer whose base registers differ, if either is a store.
/// Between two of those, constant offsets alone tell whether accesses overlap.
void separateUnrelatedAccesses(isa::Block& block);

/// For each instruction of a block that has been through `separateUnrelatedAccesses`.
std::vector<Dependences> dependencesOf(const isa::Block& block, const isa::Generation& chip);

/// Adds those that registers impose.
std::vector<Dependences> withRegisters(const isa::Block& block, std::vector<Dependences> all);

/// Whether it reads or changes the state of an MXU or of an XLU, and so keeps its unit and its
/// place among others that do. An XLU instruction that names its own result does not.
bool isSequential(const isa::Instruction& instruction);

/// The pop that takes the result of `instruction` out of its queue.
isa::Instruction popFor(const isa::Instruction& instruction);

}  // namespace tpusim::compiler
