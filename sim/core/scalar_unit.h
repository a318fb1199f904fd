// The instructions that compute with scalar registers.
#pragma once

#include "sim/checks/stray_loads.h"
#include "sim/state/core_state.h"

namespace tpusim::sim {

/// Any scalar-side instruction but those that end a block. A fault throws an `Error` that says what
/// went wrong; the core adds where.
void executeScalar(const isa::Instruction& instruction, CoreState& core, const StrayLoads& strays);

/// What a load finds at an address outside its buffer. Faults unless `check.load` foresaw that.
uint32_t strayWord(const isa::Instruction& load, const Storage& storage, int64_t address,
                   const StrayLoads& strays);

}  // namespace tpusim::sim
