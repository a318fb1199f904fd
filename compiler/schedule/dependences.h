// The dependences between the instructions of a block: through memory, through the state of the
// MXUs and XLUs, and through registers.
#pragma once

#include <boost/container/small_vector.hpp>

#include <vector>

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

struct Dependence {
  uint32_t on;  ///< The position of an earlier instruction.
  /// Whether the later instruction must wait for the earlier one's latency. Otherwise both may
  /// issue in the same cycle.
  bool on_result;
  bool is_operand = false;  ///< The later instruction reads the earlier one's register.
};
using Dependences = boost::container::small_vector<Dependence, 2>;

/// Inserts an `order` barrier between two accesses to a buffer that have different base registers,
/// if either is a store. Between two barriers, the constant offsets alone then tell whether
/// accesses overlap.
void separateUnrelatedAccesses(isa::Block& block);

/// The dependences of each instruction, except those through registers. The block must have been
/// through `separateUnrelatedAccesses`.
std::vector<Dependences> dependencesOf(const isa::Block& block, const isa::Generation& chip);

/// Adds the dependences through registers.
std::vector<Dependences> withRegisters(const isa::Block& block, std::vector<Dependences> all);

/// Whether the instruction reads or changes the state of an MXU or an XLU. Such instructions keep
/// their unit, and their order among themselves. An XLU instruction that names its own result
/// register is not one of them.
bool isSequential(const isa::Instruction& instruction);

/// The pop that takes the result of `instruction` out of its queue.
isa::Instruction popFor(const isa::Instruction& instruction);

}  // namespace tpusim::compiler
