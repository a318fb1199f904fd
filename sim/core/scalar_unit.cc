#include "sim/core/scalar_unit.h"

#include "isa/error.h"

namespace tpusim::sim {

using isa::Opcode;

uint32_t outOfBoundsWord(const isa::Instruction& load, const Storage& storage, int64_t address,
                         const OutOfBoundsLoads& out_of_bounds) {
  if (!out_of_bounds.includes(load)) checkAddress(storage, address);
  return storage.freshWord();
}

/// Executes a check or a limit instruction, and throws if the value fails it.
static void check(const isa::Instruction& instruction, const CoreState& core) {
  const std::string& what = core.program.sites[instruction.site].what;
  const int32_t value = core.readSigned(instruction.operands.front());
  const int32_t bound = core.readSigned(instruction.operands.back());
  const bool is_in_range = value >= 0 && value <= bound;
  switch (instruction.opcode) {
    case Opcode::kCheckRange:
      if (is_in_range) return;
      fail(ErrorKind::kFault, "out of bounds: {} is {}, and must be from 0 to {}", what, value,
           bound);
    case Opcode::kCheckMultiple:
      if (value % bound == 0) return;
      fail(ErrorKind::kFault, "{} is {}, which is not a multiple of {}", what, value, bound);
    case Opcode::kCheckTrue:
      if (value != 0) return;
      fail(ErrorKind::kFault, "a check failed: {}", what);
    default:
      if (instruction.opcode == Opcode::kLimitRange ? is_in_range : value != 0) return;
      fail(ErrorKind::kUnsupported, "the launch is {}", what);
  }
}

static void noteGridIndex(CoreState& core, size_t axis, int64_t index) {
  if (axis >= core.grid_step.size()) {
    core.grid_step.resize(axis + 1);
    core.grid_extents.resize(axis + 1);
  }
  core.grid_step[axis] = index;
  core.grid_extents[axis] = std::max(core.grid_extents[axis], index + 1);
}

void executeScalar(const isa::Instruction& instruction, CoreState& core,
                   const OutOfBoundsLoads& out_of_bounds) {
  const isa::Operands& in = instruction.operands;
  uint32_t value = 0;
  switch (instruction.opcode) {
    case Opcode::kSSelect: value = core.read(in[core.read(in[0]) ? 1 : 2]); break;
    case Opcode::kSDevice: value = core.position.device; break;
    case Opcode::kSDevices: value = core.position.devices; break;
    case Opcode::kSCore: value = core.position.id.core; break;
    case Opcode::kSCvt:
      value = isa::convert(instruction.format, instruction.to, core.read(in[0]));
      break;
    case Opcode::kSLoad: {
      const Storage& storage = core.memory[in[isa::kBuffer].value];
      const int64_t element = core.elementOf(instruction);
      value = storage.has(element) ? storage.word(element)
                                   : outOfBoundsWord(instruction, storage, element, out_of_bounds);
      break;
    }
    case Opcode::kSStore: {
      Storage& storage = core.memory[in[isa::kBuffer].value];
      const int64_t element = core.elementOf(instruction);
      checkAddress(storage, element);
      storage.word(element) = core.read(in.back());
      if (!storage.origins().empty()) storage.origins()[element] = instruction.site;
      return;
    }
    case Opcode::kPopScalar:
      // The queue is empty in a timing-only launch. No control flow or address depends on this
      // value then.
      if (core.to_scalar.empty()) break;
      value = core.to_scalar.front();
      core.to_scalar.pop_front();
      break;
    case Opcode::kSemRead:
      value = static_cast<uint32_t>(core.semaphore(in[0].value, core.readSigned(in[1])).count());
      break;
    case Opcode::kCheckRange:
    case Opcode::kCheckMultiple:
    case Opcode::kCheckTrue:
    case Opcode::kLimitRange:
    case Opcode::kLimitTrue: return check(instruction, core);
    case Opcode::kGridIndex: return noteGridIndex(core, in[0].value, core.readSigned(in[1]));
    case Opcode::kCheckLoad:
    case Opcode::kDiscard:
    case Opcode::kOrder: return;
    default:
      value = isa::evaluate(instruction.info().alu, instruction.format, core.read(in.front()),
                            core.read(in.back()));
  }
  core.scalars[instruction.result.value] = value;
}

}  // namespace tpusim::sim
