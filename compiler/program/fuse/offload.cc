// The pass `program-offload`. A program moves an array to the host's memory, and back, with an
// annotation that computes nothing. This pass works out which arrays that leaves on the host, and
// replaces the annotations by fusions that copy over the link to the host.
//
// As in XLA, an array stays on the host through whatever only moves data. A `scan` that offloads an
// activation therefore keeps its whole stack there:
//
//     forward:    y = to_host(x)    stack = update(stack, y, i)     one copy, from x into the stack
//     backward:   y = stack[i]      x = to_device(y)                one copy, from the stack to x
#include "compiler/program/fuse/buffers.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/steps.h"

namespace tpusim::program {
namespace {

bool isPlacementOnHost(Operation* op) {
  const auto attributes = op->getAttrOfType<mlir::DictionaryAttr>("mhlo.frontend_attributes");
  return attributes && isHostMemory(attributes.get("_xla_buffer_placement"));
}

/// Whether it is a fusion that computes nothing.
bool onlyMoves(Operation* op) {
  auto fusion = llvm::dyn_cast_or_null<FusionOp>(op);
  return fusion && fusion.getNumResults() == 1 &&
         llvm::all_of(fusion.getBody().front().without_terminator(), [](Operation& member) {
           return isView(&member) || isGenerator(&member) || isa<hlo::DynamicUpdateSliceOp>(member);
         });
}

class Offloader {
 public:
  explicit Offloader(func::FuncOp main) : main_(main) {}

  void run() {
    SmallVector<Operation*> to_host;
    SmallVector<Operation*> to_device;
    main_.walk([&](Operation* op) {
      if (isPlacement(op)) (isPlacementOnHost(op) ? to_host : to_device).push_back(op);
    });
    for (Operation* op : to_host) on_host_.insert(op->getResult(0));
    for (const mlir::BlockArgument argument : main_.getArguments()) {
      if (startsOnHost(argument)) on_host_.insert(argument);
    }
    for (size_t known = 0; std::exchange(known, on_host_.size()) < on_host_.size();)
      main_.walk([&](Operation* op) { propagateThrough(op); });
    for (Operation* op : to_device) lowerPlacementOnDevice(op);
    for (Operation* op : to_host) lowerPlacementOnHost(op);
    if (on_host_.empty()) return;
    for (Block* block : programBlocksOf(main_->getParentOfType<ModuleOp>())) {
      for (Operation& op : *block) completeOperands(&op);
      for (Operation& op : *block) mark(&op);
    }
  }

 private:
  bool isOnHost(Value array) const { return on_host_.contains(storageOf(array)); }
  bool anyOnHost(ValueRange arrays) const {
    return llvm::any_of(arrays, [&](Value array) { return isOnHost(array); });
  }

  void propagateThrough(Operation* op) {
    if (onlyMoves(op) && anyOnHost(op->getOperands())) on_host_.insert(op->getResult(0));
    if (!isa<hlo::WhileOp, hlo::CaseOp>(op)) return;
    auto loop = dyn_cast<hlo::WhileOp>(op);
    for (const mlir::OpResult result : op->getResults()) {
      const unsigned i = result.getResultNumber();
      Values sources;
      if (loop) {
        sources = {loop.getOperand(i), loop.getBody().front().back().getOperand(i)};
      } else {
        for (mlir::Region& branch : op->getRegions())
          sources.push_back(branch.front().back().getOperand(i));
      }
      if (!anyOnHost(sources)) continue;
      on_host_.insert(result);
      if (loop) on_host_.insert(loop.getBody().getArgument(i));
    }
  }

  Value copiedToHost(Value array, Operation* user) {
    const Value copy = copyOf(array, user);
    on_host_.insert(storageOf(copy));
    return copy;
  }

  void lowerPlacementOnDevice(Operation* placement) {
    Value array = placement->getOperand(0);
    if (isOnHost(array)) {
      Operation* maker = storageOf(array).getDefiningOp();
      if (onlyMoves(maker) && overwritesOf(maker)[0] < 0 &&
          readersOf(storageOf(array)).size() == 1) {
        on_host_.erase(storageOf(array));  // The slice that makes it is the copy.
      } else {
        array = copyOf(array, placement);
      }
    }
    replace(placement, array);
  }

  void lowerPlacementOnHost(Operation* placement) {
    Value array = placement->getOperand(0);
    const auto copiesItAnyway = [&](mlir::OpOperand* use) {
      Operation* reader = use->getOwner();
      return onlyMoves(reader) && isOnHost(reader->getResult(0)) &&
             std::cmp_not_equal(overwritesOf(reader)[0], use->getOperandNumber());
    };
    if (!isOnHost(array) && !llvm::all_of(readersOf(placement->getResult(0)), copiesItAnyway))
      array = copiedToHost(array, placement);
    on_host_.erase(placement->getResult(0));
    replace(placement, array);
  }

  /// Moves to the host the arrays that become one with an array there, such as the zeros with which
  /// a stack starts.
  void completeOperands(Operation* op) {
    const auto complete = [&](mlir::OpOperand& use, Value becomes) {
      if (!isOnHost(becomes) || isOnHost(use.get())) return;
      Operation* maker = use.get().getDefiningOp();
      use.set(copiedToHost(use.get(), op));
      if (llvm::isa_and_present<FusionOp>(maker) && maker->use_empty()) maker->erase();
    };
    Operation* parent = op->getParentOp();
    const bool yields = isa<hlo::ReturnOp>(op) &&
                        (isa<hlo::CaseOp>(parent) || op->getParentRegion()->getRegionNumber() == 1);
    if (isa<hlo::WhileOp>(op) || yields) {
      for (const auto [use, result] :
           llvm::zip(op->getOpOperands(), (yields ? parent : op)->getResults()))
        complete(use, result);
    } else if (onlyMoves(op) && overwritesOf(op)[0] >= 0) {
      complete(op->getOpOperand(overwritesOf(op)[0]), op->getResult(0));
    }
  }

  void mark(Operation* op) const {
    Sizes numbers;
    for (const auto [number, array] :
         llvm::enumerate(llvm::concat<Value>(op->getOperands(), op->getResults()))) {
      if (isOnHost(array)) numbers.push_back(static_cast<int64_t>(number));
    }
    if (numbers.empty() || isPallasCall(op) ||
        isa<hlo::WhileOp, hlo::CaseOp, hlo::ReshapeOp, hlo::ReturnOp, func::ReturnOp>(op))
      return;
    // A fusion without operands fills an array with constants.
    if (!onlyMoves(op) && !(isa<FusionOp>(op) && op->getNumOperands() == 0))
      unsupported(op, "computing on an array in the host's memory, without moving it back first,");
    op->setAttr(kOnHostAttr, mlir::Builder(op).getDenseI64ArrayAttr(numbers));
  }

  func::FuncOp main_;
  /// The storage of each such array; see `storageOf`.
  llvm::DenseSet<Value> on_host_;
};

}  // namespace

void offload(ModuleOp module) { Offloader(mainOf(module)).run(); }

}  // namespace tpusim::program
