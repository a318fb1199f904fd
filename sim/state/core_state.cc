#include "sim/state/core_state.h"

#include <fmt/ranges.h>

#include "isa/error.h"

namespace tpusim::sim {

void checkAddress(const Storage& storage, int64_t address) {
  if (storage.has(address)) return;
  fail(ErrorKind::kFault, "out of bounds: address {} is outside {}, which is {}", address,
       storage.buffer().name, storage.buffer().type.str());
}

static void readBounds(const CoreState& core, const isa::BoxOperands& operands, Index& start,
                       Shape& size) {
  for (size_t i = 0; i < operands.bounds.size(); i += 2) {
    start.push_back(core.readSigned(operands.bounds[i]));
    size.push_back(core.readSigned(operands.bounds[i + 1]));
  }
}

Region CoreState::regionOf(const isa::BoxOperands& operands) const {
  Region region{operands.buffer};
  readBounds(*this, operands, region.start, region.size);
  return region;
}

Box CoreState::boxOf(const isa::BoxOperands& operands) {
  Box box = boxOf(Region{operands.buffer});
  readBounds(*this, operands, box.start, box.size);
  return box;
}

Box CoreState::boxOf(const Region& region) {
  const uint32_t base = isa::baseOf(program, region.buffer);
  return {&memory[base], region.start, region.size,
          base == region.buffer ? nullptr : &program.buffers[region.buffer]};
}

Semaphore& CoreState::semaphore(uint32_t buffer, int64_t index) {
  checkAddress(memory[buffer], index);
  return memory[buffer].semaphore(index);
}

CoreLocation CoreState::whereIs(const isa::Instruction* instruction) const {
  const isa::Site site = instruction ? program.sites[instruction->site] : isa::Site{};
  const bool is_automatic =
      instruction && instruction->cause == isa::Cause::kPipeline && site.file.empty();
  const std::string step = grid_step.empty() || program.isForSparseCores()
                               ? ""
                               : fmt::format(", during grid step ({})", fmt::join(grid_step, ", "));
  return {is_automatic ? "the grid's pipeline" : site.location(),
          fmt::format("in kernel '{}' on chip {}, {}{}", program.name, position.id.chip,
                      program.nameOfCore(position.id.core), step)};
}

}  // namespace tpusim::sim
