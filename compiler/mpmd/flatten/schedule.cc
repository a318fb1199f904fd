// Pipeline schedules. Each mesh runs its fragments in program order, so a schedule is a reordering.
// With four microbatches, on the third of four meshes (F forward, B backward):
//
//     GPipe     F0 F1 F2 F3 B0 B1 B2 B3
//     1F1B      F0 F1 B0 F2 B1 F3 B2 B3     As many microbatches in flight as there are meshes from
//                                           this one to the last.
//
// Circular is for several stages per mesh. It takes as many microbatches as there are meshes
// through each of a mesh's stages in turn. With two meshes, and stages a and b on one:
//
//     Circular  a0 a1 b0 b1 a2 a3 b2 b3, and then the backward fragments likewise
#include <queue>

#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

/// A fragment that belongs to a microbatch.
struct Unit {
  size_t index;  ///< In the block.
  int64_t microbatch;
  int64_t is_backward;
  /// How many units of its microbatch and direction come before it on its mesh.
  int64_t turn;
};

/// Units run in the order of their keys. `depth` counts the meshes before this one in the pipeline.
using Key = std::array<int64_t, 4>;
using Schedule = Key (*)(const Unit& unit, int64_t depth, int64_t meshes);

constexpr std::pair<llvm::StringLiteral, Schedule> kSchedules[] = {
    {"GPipe", [](const Unit& unit, int64_t,
                 int64_t) { return Key{unit.is_backward, unit.microbatch, unit.turn}; }},
    {"1F1B",
     [](const Unit& unit, int64_t depth, int64_t meshes) {
       return Key{unit.microbatch + unit.is_backward * (meshes - depth - 1), unit.is_backward,
                  unit.turn};
     }},
    {"Circular",
     [](const Unit& unit, int64_t, int64_t meshes) {
       return Key{unit.is_backward, unit.microbatch / meshes, unit.turn, unit.microbatch};
     }},
};

class Scheduler {
 public:
  Scheduler(Block& block, Schedule schedule)
      : ops_(llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))),
        nodes_(ops_.size()) {
    DenseMap<Operation*, size_t> indices;
    for (const auto [index, op] : llvm::enumerate(ops_)) {
      indices[op] = index;
      for (const Value input :
           isa<FragmentOp>(op) ? SmallVector<Value>(op->getOperands()) : inputsOf(op)) {
        if (Operation* producer = input.getDefiningOp()) follow(indices.at(producer), index);
      }
    }
    const auto queues = unitsByMesh();
    for (Node& node : llvm::reverse(nodes_))
      node.is_epilogue &=
          llvm::all_of(node.next, [&](size_t user) { return nodes_[user].is_epilogue; });
    int64_t depth = 0;
    for (auto [mesh, units] : queues) {
      const auto keyOf = [&](const Unit& unit) { return schedule(unit, depth, queues.size()); };
      std::ranges::sort(units, {}, keyOf);
      for (size_t i = 1; i < units.size(); ++i) follow(units[i - 1].index, units[i].index);
      ++depth;
    }
  }

  /// Moves the operations before `end` in the new order. Returns the first one that had to run out
  /// of turn, because the schedule contradicts the flow of data, or null.
  Operation* apply(Operation* end) {
    for (const size_t index : llvm::seq(nodes_.size())) offer(index);
    Operation* forced = nullptr;
    for (size_t earliest = 0; earliest < nodes_.size();) {
      if (nodes_[earliest].is_done) {
        ++earliest;
        continue;
      }
      // If nothing is ready, take the earliest in the old order, whose operands are certain to
      // exist.
      const size_t index = ready_.empty() ? earliest : ready_.top().second;
      if (ready_.empty() && !forced) forced = ops_[index];
      if (!ready_.empty()) ready_.pop();
      nodes_[index].is_done = true;
      ops_[index]->moveBefore(end);
      for (const size_t next : nodes_[index].next) {
        --nodes_[next].waits;
        offer(next);
      }
    }
    return forced;
  }

 private:
  struct Node {
    SmallVector<size_t> next;
    int waits = 0;
    bool is_unit = false;
    /// Whether no unit depends on this operation.
    bool is_epilogue = true;
    bool is_done = false;
  };

  void follow(size_t before, size_t after) {
    nodes_[before].next.push_back(after);
    ++nodes_[after].waits;
  }

  /// The meshes are in the order that the first microbatch reaches them.
  llvm::MapVector<StringAttr, SmallVector<Unit>> unitsByMesh() {
    llvm::MapVector<StringAttr, SmallVector<Unit>> queues;
    DenseMap<std::tuple<StringAttr, int64_t, int64_t>, int64_t> turns;
    for (const auto [index, op] : llvm::enumerate(ops_)) {
      auto fragment = dyn_cast<FragmentOp>(op);
      if (!fragment || isInferred(fragment) || !counterOf(op)) continue;
      Unit unit{index, *counterOf(op), isBackward(fragment) ? 1 : 0};
      unit.turn = turns[{fragment.getMeshNameAttr(), unit.microbatch, unit.is_backward}]++;
      queues[fragment.getMeshNameAttr()].push_back(unit);
      nodes_[index].is_unit = true;
      nodes_[index].is_epilogue = false;
    }
    return queues;
  }

  /// Queues an operation whose operands are ready. Work that a unit needs goes as early as
  /// possible, and other work goes last.
  void offer(size_t index) {
    const Node& node = nodes_[index];
    if (node.waits == 0 && !node.is_done)
      ready_.emplace(node.is_epilogue ? 2 : node.is_unit ? 1 : 0, index);
  }

  SmallVector<Operation*> ops_;
  std::vector<Node> nodes_;
  using Entry = std::pair<int, size_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready_;
};

}  // namespace

void pipelineScheduler(ModuleOp module, StringRef schedule) {
  if (schedule.equals_insensitive("none")) return;
  const auto* found = llvm::find_if(
      kSchedules, [&](const auto& row) { return schedule.equals_insensitive(row.first); });
  if (found == std::end(kSchedules))
    reject(module.getLoc(), "there is no schedule '{}'. Choose GPipe, 1F1B, Circular or None.",
           schedule);
  for (FuncOp function : entryFunctions(module)) {
    if (Operation* forced = Scheduler(function.front(), found->second).apply(returnOf(function))) {
      mlir::emitWarning(forced->getLoc(),
                        fmt::format("this runs earlier than the {} schedule would have "
                                    "it, because a fragment that should come first depends on it",
                                    StringRef(found->first)));
    }
  }
  moveTransfersToProducer(module);
}

}  // namespace tpusim::mpmd
