// `tpu-search-layouts`: from Mosaic's assignment, changes one decision at a time and keeps what is
// cheaper. An assignment is priced by lowering the whole kernel, so every cost of a layout counts:
// relayouts, half-empty vregs, and loads that take several instructions.
#include <llvm/ADT/MapVector.h>

#include "compiler/common/passes.h"
#include "compiler/layout/assignment.h"
#include "compiler/lower/lower.h"
#include "compiler/schedule/data_flow.h"
#include "isa/timing.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_SEARCHLAYOUTSPASS
#include "compiler/common/passes.h.inc"

namespace {

/// How many instructions one search may lower, over all its trials. It bounds the compile time.
constexpr int64_t kBudget = 3'000'000;
/// The cost of assigning a layout to one operation, counted as this many instructions of the
/// budget.
constexpr int64_t kWorkPerOperation = 20;
/// The number of iterations that every loop is assumed to have.
constexpr double kTrips = 8;
/// Work on a resource other than the busiest still slows a block, by about this fraction of its
/// cycles.
constexpr double kInterference = 0.25;

/// The cycles of the busiest slot or pipe, and a share of all the others.
double costOf(const isa::Block& block, const isa::Generation& chip) {
  EnumArray<isa::Slot, double> slots{};
  EnumArray<isa::Pipe, double> pipes{};
  for (const isa::Instruction& instruction : block.instructions) {
    const isa::Timing timing = isa::timingOf(chip, instruction, std::nullopt);
    if (timing.free) continue;
    slots[timing.slot] += 1.0 / chip.slots[timing.slot];
    pipes[timing.pipe] +=
        static_cast<double>(timing.interval) / isa::unitCount(chip, instruction.opcode);
  }
  const auto busy = llvm::to_vector_of<double>(llvm::concat<double>(slots, pipes));
  return *llvm::max_element(busy) + kInterference * std::reduce(busy.begin(), busy.end());
}

double costOf(const isa::Program& program, const isa::Generation& chip) {
  std::vector<double> runs(program.blocks.size(), 1);
  for (const auto [number, block] : llvm::enumerate(program.blocks)) {
    if (block.instructions.empty() ||
        block.instructions.back().info().timing != isa::TimingClass::kBranch)
      continue;
    for (size_t inside = block.instructions.back().operands[0].value; inside <= number; ++inside)
      runs[inside] *= kTrips;
  }
  double cost = 0;
  for (const auto [block, times] : llvm::zip(program.blocks, runs))
    cost += times * costOf(block, chip);
  return cost;
}

class Search {
 public:
  Search(func::FuncOp kernel, const isa::Generation& chip) : kernel_(kernel), chip_(chip) {
    kernel.walk([&](Operation* /*op*/) { work_per_trial_ += kWorkPerOperation; });
  }

  Decisions run() {
    attempt({});
    // Some changes pay only together, such as those of two loads or two transposes whose results
    // are added. So all the accesses are first changed at once, and then all the operations of each
    // kind.
    llvm::MapVector<std::pair<const void*, int>, SmallVector<Decisions::Move>> kinds;
    for (const Decisions::Move& move : best_.offered)
      kinds[{move.frees_access ? nullptr : move.place.second, move.alternative}].push_back(move);
    for (const auto& [kind, moves] : kinds) {
      std::map<Decisions::Place, int> taken = best_.taken;
      for (const Decisions::Move& move : moves) taken[move.place] = move.alternative;
      if (moves.size() > 1 && spent_ < kBudget) attempt(taken);
    }
    while (sweep()) {
    }
    return best_;
  }

 private:
  /// Returns whether anything became cheaper.
  bool sweep() {
    bool improved = false;
    for (size_t i = 0; i < best_.offered.size() && spent_ < kBudget; ++i) {
      const Decisions::Move move = best_.offered[i];
      std::map<Decisions::Place, int> taken = best_.taken;
      taken[move.place] = taken[move.place] == move.alternative ? 0 : move.alternative;
      improved |= attempt(taken);
    }
    return improved;
  }

  bool attempt(const std::map<Decisions::Place, int>& taken) {
    Decisions decisions{taken};
    const mlir::OwningOpRef<func::FuncOp> copy = kernel_.clone();
    assignLayouts(*copy, chip_.sublanes, &decisions);
    isa::Program program = lower(*copy, chip_);
    spent_ += work_per_trial_ + registerCount(program);
    removeDeadCode(program);
    const double cost = costOf(program, chip_);
    if (cost >= best_cost_) return false;
    best_ = std::move(decisions);
    best_cost_ = cost;
    return true;
  }

  func::FuncOp kernel_;
  const isa::Generation& chip_;
  int64_t work_per_trial_ = 0;
  int64_t spent_ = 0;
  Decisions best_;
  double best_cost_ = std::numeric_limits<double>::infinity();
};

struct SearchLayoutsPass : impl::SearchLayoutsPassBase<SearchLayoutsPass> {
  using Base::Base;
  void runOnOperation() override {
    const auto search = [](func::FuncOp kernel, const isa::Generation& chip) {
      Decisions best{Search(kernel, chip).run().taken};
      assignLayouts(kernel, chip.sublanes, best.taken.empty() ? nullptr : &best);
    };
    if (mlir::failed(forEachKernel(getOperation(), device, search))) signalPassFailure();
  }
};

}  // namespace
}  // namespace tpusim::compiler
