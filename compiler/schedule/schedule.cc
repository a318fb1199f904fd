#include "compiler/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/schedule/bundle.h"
#include "compiler/schedule/data_flow.h"
#include "compiler/schedule/dependences.h"
#include "compiler/schedule/globals.h"
#include "compiler/schedule/jobs.h"
#include "compiler/schedule/order.h"
#include "compiler/schedule/overlap.h"
#include "compiler/schedule/spill.h"

namespace tpusim::compiler {

namespace {

using isa::Kind;

/// The register budgets to try, in eighths of the vector registers. A block is spilled to fit the
/// budget, and the bundler uses the remaining registers to overlap work.
constexpr int kEighths[] = {6, 4};
/// A schedule within this factor of its lower bound is accepted without trying others.
constexpr double kGoodEnough = 1.06;

class BlockScheduler {
 public:
  BlockScheduler(const isa::Program& program, const isa::Generation& chip,
                 const Reservations& reservations, SpillArea& area)
      : program_(program), chip_(chip), reservations_(reservations), area_(area) {}

  int capacity(size_t block, Kind file) const {
    return chip_.registers[file] - static_cast<int>(reservations_.taken[block][file].size());
  }

  /// Tries the block as it is if it needs no spills, then overlapped at several register pressures.
  /// Returns the shortest schedule.
  Bundles shortest(size_t number) const {
    const isa::Block& block = program_.blocks[number];
    const int all = capacity(number, Kind::kVector);
    std::optional<Bundles> best;
    if (vectorPressureOf(block).peak <= all) best = attempt(block, number, all);
    if (best && isGoodEnough(*best)) return std::move(*best);

    isa::Block pipelined = overlapped(block, chip_, program_.free_cause);
    spill(pipelined, Kind::kMask, capacity(number, Kind::kMask), reservations_, area_);
    const Pressure pressure = vectorPressureOf(pipelined);
    // If the block can do without spills, a schedule with spills must be clearly faster to win.
    bool spares_spills = best.has_value();
    std::set<int> tried;
    for (const int eighths : kEighths) {
      const int vregs =
          std::min({std::max(all * eighths / 8, pressure.widest), pressure.peak, all});
      if (!tried.insert(vregs).second) continue;
      Bundles bundles = attempt(pipelined, number, vregs);
      const bool spills = vregs < pressure.peak;
      if (!best || bundles.cycles * (spills && spares_spills ? kGoodEnough : 1) < best->cycles) {
        best = std::move(bundles);
        spares_spills = !spills;
      }
      if (isGoodEnough(*best)) break;
    }
    return std::move(best).value_or(Bundles());
  }

 private:
  static bool isGoodEnough(const Bundles& bundles) {
    return bundles.cycles <= kGoodEnough * bundles.busiest;
  }

  Pressure vectorPressureOf(const isa::Block& block) const {
    return pressureOf(block, Kind::kVector,
                      [&](isa::Operand reg) { return reservations_.isGlobal(reg); });
  }

  Bundles attempt(isa::Block block, size_t number, int vregs) const {
    spill(block, Kind::kVector, vregs, reservations_, area_);
    spill(block, Kind::kScalar, capacity(number, Kind::kScalar), reservations_, area_);
    return bundle(block, reservations_.taken[number], chip_, reservations_, program_.free_cause);
  }

  const isa::Program& program_;
  const isa::Generation& chip_;
  const Reservations& reservations_;
  SpillArea& area_;
};

/// Warns if our spills would exceed the VMEM limit. The real compiler counts its spills against
/// that limit, though they may differ from ours.
void warnIfSpillsDoNotFit(isa::Program& program, const SpillArea& area) {
  int64_t room = program.vmem_limit_bytes;
  int64_t spilled = 0;
  for (uint32_t number = 0; number < program.buffers.size(); ++number) {
    const isa::Buffer& buffer = program.buffers[number];
    if (buffer.space != isa::Space::kVmem || buffer.view_of >= 0 || buffer.off_peak) continue;
    if (area.holds({Kind::kBuffer, number})) {
      spilled += buffer.chipBytes();
    } else {
      room -= buffer.chipBytes();
    }
  }
  // Mosaic's buffers were checked earlier, so only our own scratch can make `room` negative.
  if (room < 0 || spilled <= room) return;
  program.warnings.push_back(
      {kMayRefuse,
       fmt::format(
           "the kernel spills {} KiB of registers, and its buffers leave {} KiB of VMEM. The "
           "real compiler may stop with E1001. Use smaller blocks, or keep fewer large "
           "values alive at once",
           spilled >> 10, room >> 10),
       program.sites.empty() ? "" : program.locationOf(0)});
}

}  // namespace

isa::Program schedule(isa::Program program, const isa::Generation& chip, int64_t* cycles) {
  if (program.scheduled) return program;
  removeDeadCode(program);
  for (isa::Block& block : program.blocks) {
    for (isa::Instruction& instruction : block.instructions) {
      if (instruction.result) instruction.virtual_result = instruction.result.value;
    }
  }
  placeJobs(program, chip);
  markControlInputs(program);
  for (isa::Block& block : program.blocks) {
    separateUnrelatedAccesses(block);
    order(block, chip);
  }

  SpillArea area(program, chip);
  Reservations reservations(program.blocks.size());
  const BlockScheduler scheduler(program, chip, reservations, area);
  // A mask spills into a vreg, so masks go first.
  allocateGlobals(program, chip, Kind::kMask, area, reservations);
  for (size_t block = 0; block < program.blocks.size(); ++block) {
    spill(program.blocks[block], Kind::kMask, scheduler.capacity(block, Kind::kMask), reservations,
          area);
  }
  allocateGlobals(program, chip, Kind::kVector, area, reservations);
  allocateGlobals(program, chip, Kind::kScalar, area, reservations);
  for (size_t block = 0; block < program.blocks.size(); ++block) {
    Bundles bundles = scheduler.shortest(block);
    program.blocks[block].instructions = std::move(bundles.instructions);
    if (cycles) *cycles += bundles.cycles;
  }
  area.shrinkToFit();
  warnIfSpillsDoNotFit(program, area);
  program.scheduled = true;
  return program;
}

}  // namespace tpusim::compiler
