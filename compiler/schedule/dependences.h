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
};
using Dependences = boost::container::small_vector<Dependence, 2>;

/// Puts an `order` between accesses to a buffer whose base registers differ, if either is a store.
/// Between two of those, constant offsets alone tell whether accesses overlap.
void separateUnrelatedAccesses(isa::Block& block);

/// For each instruction of a block that has been through `separateUnrelatedAccesses`.
std::vector<Dependences> dependencesOf(const isa::Block& block, const isa::Generation& chip);

/// Whether it reads or changes the state of an MXU or of a transpose, and so keeps its unit and its
/// place among others that do.
bool isSequential(isa::Opcode opcode);

}  // namespace tpusim::compiler
