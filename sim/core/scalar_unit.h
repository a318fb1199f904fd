// The instructions that compute with scalar registers.
#pragma once

#include "sim/checks/out_of_bounds_loads.h"
#include "sim/state/core_state.h"

namespace tpusim::sim {

/// Executes a scalar-side instruction that does not end its block. A fault throws an `Error` that
/// says what went wrong, and the core adds the location.
void executeScalar(const isa::Instruction& instruction, CoreState& core,
                   const OutOfBoundsLoads& out_of_bounds);

/// The value that a load returns for an address outside its buffer. Faults unless a `check.load`
/// announced that the load is out of bounds.
uint32_t outOfBoundsWord(const isa::Instruction& load, const Storage& storage, int64_t address,
                         const OutOfBoundsLoads& out_of_bounds);

}  // namespace tpusim::sim
