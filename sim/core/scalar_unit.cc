#include "sim/core/scalar_unit.h"

#include "isa/error.h"

namespace tpusim::sim {

using isa::Opcode;

void checkAddress(const Storage& storage, int64_t address) {
  if (storage.has(address)) return;
  fail(ErrorKind::kFault, "out of bounds: address {} is outside {}, which is {}", address,
       storage.buffer().name, storage.buffer().type.str());
}

ScalarUnit::ScalarUnit(const isa::Program& program, const isa::Generation& chip,
                       std::vector<Storage>& memory, const StrayLoads& stray_loads,
                       Position position)
    : program_(program),
      memory_(memory),
      stray_loads_(stray_loads),
      position_(position),
      registers_(chip.registers[isa::Kind::kScalar], kPoison) {}

int64_t& ScalarUnit::semaphore(isa::Operand buffer, isa::Operand index) {
  checkAddress(memory_[buffer.value], readSigned(index));
  return memory_[buffer.value].semaphore(readSigned(index)).count();
}

void ScalarUnit::receive(isa::Operand result, uint32_t word) {
  result ? void(registers_[result.value] = word) : from_vector_.push_back(word);
}

int64_t ScalarUnit::elementOf(const isa::Instruction& access) const {
  const isa::Operands& in = access.operands;
  return int64_t{readSigned(in[isa::kBase])} + in[isa::kOffset].asSigned();
}

/// The compiler also checks the simulator's own limits, and passing one is no fault of the
/// kernel's.
static void failIfLimit(const isa::Site& check) {
  if (check.what.starts_with("past tpusim's limit"))
    fail(ErrorKind::kUnsupported, "the launch is {}", check.what);
}

uint32_t ScalarUnit::strayWord(const isa::Instruction& load, int64_t address) const {
  const Storage& storage = memory_[load.operands[isa::kBuffer].value];
  if (!stray_loads_.includes(load)) checkAddress(storage, address);
  return storage.freshWord();
}

Box ScalarUnit::boxOf(const isa::BoxOperands& operands, std::vector<Storage>& memory) const {
  const uint32_t base = isa::baseOf(program_, operands.buffer);
  Box box{.storage = &memory[base],
          .view = base == operands.buffer ? nullptr : &program_.buffers[operands.buffer]};
  for (size_t i = 0; i < operands.bounds.size(); i += 2) {
    box.start.push_back(readSigned(operands.bounds[i]));
    box.size.push_back(readSigned(operands.bounds[i + 1]));
  }
  return box;
}

void ScalarUnit::execute(const isa::Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  uint32_t value = 0;
  switch (instruction.opcode) {
    case Opcode::kSSelect: value = read(in[read(in[0]) ? 1 : 2]); break;
    case Opcode::kSDevice: value = position_.device; break;
    case Opcode::kSDevices: value = position_.devices; break;
    case Opcode::kSCore: value = position_.core; break;
    case Opcode::kSCvt:
      value = isa::convert(instruction.format, instruction.to, read(in[0]));
      break;
    case Opcode::kSLoad: {
      const Storage& storage = memory_[in[isa::kBuffer].value];
      const int64_t element = elementOf(instruction);
      value = storage.has(element) ? storage.word(element) : strayWord(instruction, element);
      break;
    }
    case Opcode::kSStore: {
      Storage& storage = memory_[in[isa::kBuffer].value];
      const int64_t element = elementOf(instruction);
      checkAddress(storage, element);
      storage.word(element) = read(in.back());
      if (!storage.origins().empty()) storage.origins()[element] = instruction.site;
      return;
    }
    case Opcode::kPopScalar:
      // Nothing arrives in a timing-only launch, and nothing that steers it depends on this.
      if (from_vector_.empty()) break;
      value = from_vector_.front();
      from_vector_.pop_front();
      break;
    case Opcode::kSemRead: value = static_cast<uint32_t>(semaphore(in[0], in[1])); break;
    case Opcode::kCheckRange:
      if (readSigned(in[0]) >= 0 && readSigned(in[0]) <= readSigned(in[1])) return;
      failIfLimit(program_.sites[instruction.site]);
      fail(ErrorKind::kFault, "out of bounds: {} is {}, and must be from 0 to {}",
           program_.sites[instruction.site].what, readSigned(in[0]), readSigned(in[1]));
    case Opcode::kCheckMultiple:
      if (readSigned(in[0]) % in[1].asSigned() == 0) return;
      fail(ErrorKind::kFault, "{} is {}, which is not a multiple of {}",
           program_.sites[instruction.site].what, readSigned(in[0]), in[1].value);
    case Opcode::kCheckTrue:
      if (read(in[0]) != 0) return;
      failIfLimit(program_.sites[instruction.site]);
      fail(ErrorKind::kFault, "a check failed: {}", program_.sites[instruction.site].what);
    case Opcode::kGridIndex:
      grid_step_.resize(std::max<size_t>(grid_step_.size(), in[0].value + 1));
      grid_step_[in[0].value] = readSigned(in[1]);
      return;
    case Opcode::kCheckLoad:
    case Opcode::kDiscard:
    case Opcode::kOrder: return;
    default:
      value = isa::evaluate(instruction.info().alu, instruction.format, read(in.front()),
                            read(in.back()));
  }
  registers_[instruction.result.value] = value;
}

}  // namespace tpusim::sim
