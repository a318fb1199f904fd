// The pass `program-assign-buffers`. It inserts a copy wherever an update in place would overwrite
// an array that is still needed, and decides which arrays stay in VMEM between kernels.
#include "compiler/program/fuse/buffers.h"

#include "compiler/program/ir/array_builder.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/steps.h"

namespace tpusim::program {
namespace {

/// An array this small stays on the chip wherever it goes, as the counter of a loop does.
constexpr int64_t kAlwaysOnChipBytes = 4 << 10;
/// Each core of a megacore has VMEM of its own, so only what one core handles can stay there.
constexpr int64_t kMostOnMegacoreBytes = 1 << 20;

/// Whether the operation updates this operand in place. A loop does if its body does.
bool isOverwritten(mlir::OpOperand* use) {
  if (auto loop = dyn_cast<hlo::WhileOp>(use->getOwner()))
    return llvm::any_of(readersOf(loop.getBody().getArgument(use->getOperandNumber())),
                        isOverwritten);
  return llvm::is_contained(overwritesOf(use->getOwner()), use->getOperandNumber());
}

/// Whether nothing after `use` needs the array, here or in the caller.
bool isLastUse(mlir::OpOperand& use) {
  Operation* writer = use.getOwner();
  Value array = storageOf(use.get());
  if (array.getParentBlock() != writer->getBlock() || array.getDefiningOp<hlo::ConstantOp>())
    return false;
  if (const auto argument = dyn_cast<mlir::BlockArgument>(array);
      argument && isa<func::FuncOp>(writer->getParentOp()) && !isDonated(argument))
    return false;
  return llvm::all_of(readersOf(array), [&](mlir::OpOperand* other) {
    Operation* reader = writer->getBlock()->findAncestorOpInBlock(*other->getOwner());
    if (reader != writer) return reader->isBeforeInBlock(writer);
    return other == &use ||
           (other->getOwner() == writer && !isa<hlo::WhileOp>(writer) && !isOverwritten(other));
  });
}

void insertCopies(Block& block) {
  for (Operation& op : block) {
    for (mlir::OpOperand& use : op.getOpOperands()) {
      if (countOf(use.get()) > 0 && isOverwritten(&use) && !isLastUse(use))
        use.set(copyOf(use.get(), &op));
    }
  }
}

/// As XLA's memory space assignment does, this keeps what passes from one fusion to the next in the
/// VMEM that kernels leave free. Which arrays XLA picks is not public: here, the first that fit.
class VmemAssigner {
 public:
  explicit VmemAssigner(const isa::Generation& chip)
      : room_(chip.memory.vmem_bytes - chip.memory.scoped_vmem_bytes),
        largest_(chip.megacore ? kMostOnMegacoreBytes : room_) {}

  void visit(Block& block) {
    // When each array that is in VMEM is last read, and its bytes.
    SmallVector<std::pair<Operation*, int64_t>> held;
    for (Operation& op : block) {
      if (isa<hlo::WhileOp, hlo::CaseOp, FragmentOp>(op)) {
        for (mlir::Region& region : op.getRegions()) visit(region.front());
      }
      if (auto fusion = dyn_cast<FusionOp>(op); fusion && !op.hasAttr(kOnHostAttr)) {
        for (const auto [result, overwritten] :
             llvm::zip(fusion.getResults(), overwritesOf(fusion))) {
          if (overwritten >= 0 && is_in_vmem_.contains(storageOf(fusion.getOperand(overwritten)))) {
            is_in_vmem_.insert(result);
          } else if (Operation* last = overwritten < 0 ? lastReaderOf(result) : nullptr;
                     last && bytesOf(result) <= std::min(room_, largest_)) {
            is_in_vmem_.insert(result);
            room_ -= held.emplace_back(last, bytesOf(result)).second;
          }
        }
        record(fusion);
      }
      for (const auto& [last, bytes] : held) room_ += last == &op ? bytes : 0;
      llvm::erase_if(held, [&](const auto& entry) { return entry.first == &op; });
    }
  }

 private:
  /// The last operation that reads the array, or an array that is made from it in place. Null
  /// unless only fusions in the same block use it.
  static Operation* lastReaderOf(Value array) {
    Operation* last = array.getDefiningOp();
    for (mlir::OpOperand* use : readersOf(array)) {
      Operation* reader = use->getOwner();
      if (!isa<FusionOp>(reader) || reader->hasAttr(kOnHostAttr) ||
          reader->getBlock() != last->getBlock())
        return nullptr;
      if (isOverwritten(use)) reader = lastReaderOf(reader->getResult(0));
      if (!reader) return nullptr;
      if (last->isBeforeInBlock(reader)) last = reader;
    }
    return last;
  }

  bool isOnChip(Value value) const {
    Value array = storageOf(value);
    if (is_in_vmem_.contains(array)) return true;
    const auto isPort = [](Operation* op) { return isa<func::FuncOp, FragmentOp>(op); };
    const bool is_input =
        isa<mlir::BlockArgument>(array) && isPort(array.getParentBlock()->getParentOp());
    const bool is_output = llvm::any_of(readersOf(array), [&](mlir::OpOperand* use) {
      return use->getOwner()->hasTrait<mlir::OpTrait::IsTerminator>() &&
             isPort(use->getOwner()->getParentOp());
    });
    return bytesOf(array) <= kAlwaysOnChipBytes && !is_input && !is_output;
  }

  void record(FusionOp fusion) const {
    Sizes numbers;
    for (const auto [number, array] :
         llvm::enumerate(llvm::concat<Value>(fusion.getOperands(), fusion.getResults()))) {
      if (isOnChip(array)) numbers.push_back(static_cast<int64_t>(number));
    }
    if (!numbers.empty())
      fusion->setAttr(kInVmemAttr, mlir::Builder(fusion).getDenseI64ArrayAttr(numbers));
  }

  int64_t room_;
  int64_t largest_;
  llvm::DenseSet<Value> is_in_vmem_;
};

}  // namespace

Sizes overwritesOf(Operation* op) {
  Sizes operands(op->getNumResults(), -1);
  if (auto fusion = dyn_cast<FusionOp>(op)) {
    for (const auto [operand, result] :
         llvm::zip(operands, fusion.getBody().front().back().getOperands())) {
      auto update = result.getDefiningOp<hlo::DynamicUpdateSliceOp>();
      if (const auto target = update ? dyn_cast<mlir::BlockArgument>(update.getInput()) : nullptr)
        operand = target.getArgNumber();
    }
  } else if (auto call = dyn_cast<hlo::CustomCallOp>(op); call && call.getOutputOperandAliases()) {
    for (const auto alias : call.getOutputOperandAliasesAttr().getAsRange<hlo::AliasAttr>()) {
      const size_t result = alias.getOutput().empty() ? 0 : alias.getOutput().front();
      if (result < operands.size() && alias.getOperand() < op->getNumOperands())
        operands[result] = alias.getOperand();
    }
  } else if (auto collective = dyn_cast<CollectiveOp>(op)) {
    if (collective.getKind() == Collective::AllReduce) operands[0] = 0;
  } else if (isa<ScatterRowsOp>(op)) {
    operands[0] = 0;
  }
  return operands;
}

SmallVector<mlir::OpOperand*> readersOf(Value array) {
  SmallVector<mlir::OpOperand*> readers;
  for (mlir::OpOperand& use : array.getUses()) {
    if (isa<hlo::ReshapeOp>(use.getOwner())) {
      readers.append(readersOf(use.getOwner()->getResult(0)));
    } else {
      readers.push_back(&use);
    }
  }
  return readers;
}

Value copyOf(Value array, Operation* user) {
  ArrayBuilder b(user);
  // Recomputing an array of constants is faster than copying it.
  if (auto maker = storageOf(array).getDefiningOp<FusionOp>();
      maker && maker.getNumOperands() == 0 && maker.getNumResults() == 1)
    return b.reshape(b.clone(*maker)->getResult(0), shapeOf(array));
  auto fusion = FusionOp::create(b, array.getType(), array);
  Block* body = b.createBlock(&fusion.getBody(), {}, array.getType(), b.getLoc());
  hlo::ReturnOp::create(
      b, hlo::ReshapeOp::create(b, array.getType(), body->getArgument(0)).getResult());
  return fusion.getResult(0);
}

bool isPlacement(Operation* op) {
  auto call = dyn_cast<hlo::CustomCallOp>(op);
  return call && call.getCallTargetName() == "annotate_device_placement" &&
         call.getNumOperands() == 1 && call.getOperandTypes() == call.getResultTypes();
}

bool isHostMemory(mlir::Attribute kind) {
  const auto name = llvm::dyn_cast_or_null<mlir::StringAttr>(kind);
  return name && name.getValue().ends_with("pinned_host");  // Or "unpinned_host".
}

bool startsOnHost(mlir::BlockArgument argument) {
  auto main = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return isHostMemory(main.getArgAttr(argument.getArgNumber(), "mhlo.memory_kind"));
}

bool isDonated(mlir::BlockArgument argument) {
  auto main = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  const auto donor =
      main.getArgAttrOfType<mlir::BoolAttr>(argument.getArgNumber(), "jax.buffer_donor");
  return (donor && donor.getValue()) ||
         main.getArgAttr(argument.getArgNumber(), "tf.aliasing_output");
}

void assignBuffers(ModuleOp module, const isa::Generation& chip) {
  for (Block* block : programBlocksOf(module)) insertCopies(*block);
  VmemAssigner(chip).visit(mainOf(module).front());
}

}  // namespace tpusim::program
