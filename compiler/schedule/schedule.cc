#include "compiler/schedule/schedule.h"

#include <algorithm>
#include <set>

#include "compiler/schedule/bundle.h"
#include "compiler/schedule/dependences.h"
#include "compiler/schedule/globals.h"
#include "compiler/schedule/order.h"
#include "compiler/schedule/spill.h"
#include "compiler/schedule/steering.h"

namespace tpusim::compiler {

namespace {

using isa::Kind;

/// The shares of the vregs, in eighths, to which a block may be spilled. The scheduler overlaps
/// work only in the registers that are left, so a block that waits on long latencies gains by
/// spilling more than it has to.
constexpr int kEighths[] = {4, 2, 6, 8, 1};
/// A schedule this close to its busiest resource is not worth bettering.
constexpr double kGoodEnough = 1.06;

class BlockScheduler {
 public:
  BlockScheduler(const isa::Program& program, const isa::Generation& chip,
                 const Reservations& reservations, SpillArea& area)
      : program_(program), chip_(chip), reservations_(reservations), area_(area) {}

  int capacity(size_t block, Kind file) const {
    return chip_.registers[file] - static_cast<int>(reservations_.taken[block][file].size());
  }

  /// Tries the block at several register pressures, and returns the shortest schedule.
  Bundles shortest(size_t number) const {
    const isa::Block& block = program_.blocks[number];
    const int all = capacity(number, Kind::kVector);
    const Pressure pressure = pressureOf(
        block, Kind::kVector, [&](isa::Operand reg) { return reservations_.isGlobal(reg); });
    std::set<int> tried;
    std::optional<Bundles> best;
    const auto attempt = [&](int vregs) {
      vregs = std::min({std::max(vregs, pressure.widest), pressure.peak, all});
      if ((best && best->cycles <= kGoodEnough * best->busiest) || !tried.insert(vregs).second)
        return;
      isa::Block spilled = block;
      spill(spilled, Kind::kVector, vregs, reservations_, area_);
      spill(spilled, Kind::kScalar, capacity(number, Kind::kScalar), reservations_, area_);
      Bundles bundles =
          bundle(spilled, reservations_.taken[number], chip_, reservations_, program_.waived);
      // Spills that the block could do without must earn their place.
      const double handicap = best && pressure.peak <= all ? kGoodEnough : 1;
      if (!best || bundles.cycles * handicap < best->cycles) best = std::move(bundles);
    };
    if (pressure.peak <= all) attempt(all);
    for (const int eighths : kEighths) attempt(all * eighths / 8);
    return std::move(best).value_or(Bundles());
  }

 private:
  const isa::Program& program_;
  const isa::Generation& chip_;
  const Reservations& reservations_;
  SpillArea& area_;
};

}  // namespace

isa::Program schedule(isa::Program program, const isa::Generation& chip, int64_t* cycles) {
  if (program.scheduled) return program;
  removeDeadCode(program);
  markSteering(program);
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
  program.scheduled = true;
  return program;
}

}  // namespace tpusim::compiler
