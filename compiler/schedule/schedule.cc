#include "compiler/schedule/schedule.h"

#include "compiler/schedule/bundle.h"
#include "compiler/schedule/dependences.h"
#include "compiler/schedule/globals.h"
#include "compiler/schedule/order.h"
#include "compiler/schedule/spill.h"
#include "compiler/schedule/steering.h"

namespace tpusim::compiler {

isa::Program schedule(isa::Program program, const isa::Generation& chip) {
  if (program.scheduled) return program;
  removeDeadCode(program);
  markSteering(program);
  for (isa::Block& block : program.blocks) {
    separateUnrelatedAccesses(block);
    order(block, chip);
  }

  // A mask spills into a vreg, so the files go in this order.
  SpillArea area(program, chip);
  Reservations reservations(program.blocks.size());
  for (const isa::Kind file : isa::kRegisterFiles) {
    allocateGlobals(program, chip, file, area, reservations);
    for (size_t block = 0; block < program.blocks.size(); ++block) {
      const int capacity = chip.registers[file] - static_cast<int>(reservations.taken[block][file].size());
      spill(program.blocks[block], file, capacity, reservations, area);
    }
  }

  for (size_t block = 0; block < program.blocks.size(); ++block) bundle(program, block, chip, reservations);
  program.scheduled = true;
  return program;
}

}  // namespace tpusim::compiler
