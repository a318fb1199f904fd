#include "compiler/mpmd/import/transfers.h"

#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

/// If every caller passes this argument from the same mesh, the argument's type on that mesh, and
/// otherwise null. A value that one call passes to the next has no mesh yet, and is assumed to
/// agree with the others.
Type commonSource(ArrayRef<CallOp> calls, unsigned index) {
  Type common;
  for (CallOp call : calls) {
    const Value operand = call.getOperand(index);
    auto earlier = operand.getDefiningOp<CallOp>();
    if (earlier && earlier.getCallee() == call.getCallee()) continue;
    auto source = operand.getDefiningOp<UnassignOp>();
    if (!source || (common && common != source.getTensor().getType())) return nullptr;
    common = source.getTensor().getType();
  }
  return common;
}

/// Tells a callee where its arguments come from, so that a transfer can be made inside it.
void repeatUnassignsIn(FuncOp callee, ArrayRef<CallOp> calls) {
  const auto isAssign = [](OpOperand& use) { return isa<AssignOp>(use.getOwner()); };
  for (BlockArgument argument : callee.getArguments()) {
    const Type type = commonSource(calls, argument.getArgNumber());
    if (!type || llvm::none_of(argument.getUses(), isAssign)) continue;
    OpBuilder builder(callee.getBody());
    const Value placed = assign(builder, argument.getLoc(), argument, type);
    argument.replaceUsesWithIf(unassign(builder, argument.getLoc(), placed), [&](OpOperand& use) {
      return isAssign(use) && use.getOwner() != placed.getDefiningOp();
    });
  }
}

/// Autodiff adds up the gradients of a value that several stages use, outside any of them. Such a
/// sum of stages' results goes to the mesh that wants it. As in Shardy, a term shares the relay to
/// its other users if they all come before the sum's, as with a skip connection.
void placeSums(Block& block) {
  llvm::SetVector<Operation*> sums;
  const auto isTerm = [&](Value value) {
    return value.getDefiningOp<UnassignOp>() || sums.contains(value.getDefiningOp());
  };
  DenseMap<Operation*, size_t> positions;
  DenseMap<Value, size_t> last_sent;
  for (auto [position, op] : llvm::enumerate(block)) {
    if (auto wanted = dyn_cast<AssignOp>(op)) {
      positions[wanted] = position;
      auto source = wanted.getTensor().getDefiningOp<UnassignOp>();
      if (source && meshOf(source.getTensor()) != meshOf(wanted)) last_sent[source] = position;
    }
    if (op.getName().getStringRef() == "stablehlo.add" && llvm::all_of(op.getOperands(), isTerm))
      sums.insert(&op);
  }
  for (Operation* sum : llvm::reverse(sums)) {
    OpBuilder builder(sum);
    DenseMap<StringAttr, Value> placed;
    for (OpOperand& use : llvm::make_early_inc_range(sum->getUses())) {
      auto wanted = dyn_cast<AssignOp>(use.getOwner());
      if (!wanted) continue;
      Value& value = placed[meshOf(wanted)];
      if (!value) {
        FragmentOp fragment = wrapInFragment(builder, sum, meshOf(wanted), "introduce_transfers");
        value = unassign(builder, sum->getLoc(), fragment.getResult(0));
        const size_t position = positions.lookup(wanted);
        for (const Value input : fragment.getInputs()) {
          auto term = input.getDefiningOp<AssignOp>();
          positions[term] = position;
          if (last_sent.lookup(term.getTensor()) <= position) continue;
          // A separate unassign keeps this term out of that relay.
          term->setOperand(0,
                           OpBuilder(term).clone(*term.getTensor().getDefiningOp())->getResult(0));
        }
      }
      use.set(value);
    }
    if (sum->use_empty()) sum->erase();
  }
}

void connectCasts(Block& block) {
  TransferBuilder transfers(block);
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
    transfers.pass(op);
    auto assign = dyn_cast<AssignOp>(op);
    if (auto source = assign ? assign.getTensor().getDefiningOp<UnassignOp>() : nullptr)
      transfers.replace(assign, source.getTensor());
  }
}

}  // namespace

TransferBuilder::TransferBuilder(Block& block) : block_(block) {
  for (TransferOp transfer : block.getOps<TransferOp>()) {
    copies_.try_emplace({transfer.getTensor(), transfer.getType()}, transfer);
    ahead_.insert(transfer);
  }
}

bool TransferBuilder::isAvailable(Value source, Type type) const {
  return source.getType() == type || copies_.contains({source, type});
}

Value TransferBuilder::obtain(Value source, Type type, Operation* place) {
  if (source.getType() == type) return source;
  Value& copy = copies_[{source, type}];
  if (!copy) {
    OpBuilder builder(place);
    copy = TransferOp::create(builder, place->getLoc(), type, source);
  } else if (ahead_.erase(copy.getDefiningOp())) {
    copy.getDefiningOp()->moveBefore(place);
  }
  return copy;
}

void TransferBuilder::relay(Value unassigned, Value source, Operation* place) {
  llvm::SmallSetVector<MeshTensorType, 4> wanted;
  for (Operation* user : unassigned.getUsers()) {
    auto assign = dyn_cast<AssignOp>(user);
    if (assign && user->getBlock() == &block_ && meshOf(assign) != meshOf(source))
      wanted.insert(assign.getType());
  }
  auto stops = wanted.takeVector();
  llvm::sort(stops, [](MeshTensorType a, MeshTensorType b) {
    const int order = a.getMesh().getValue().compare_numeric(b.getMesh());
    return order != 0 ? order < 0 : !a.getMemoryKind() && b.getMemoryKind();
  });
  Value last = source;
  for (const MeshTensorType type : stops) {
    last = obtain(isAvailable(source, type) ? source : last, type, place);
    copies_[{source, type}] = last;
  }
}

void TransferBuilder::replace(AssignOp assign, Value source) {
  if (meshOf(assign) != meshOf(source) && relayed_.insert(assign.getTensor()).second)
    relay(assign.getTensor(), source, assign);
  const Value value = obtain(source, assign.getType(), assign);
  for (Operation* user : assign->getUsers()) {
    if (auto transfer = dyn_cast<TransferOp>(user); transfer && user->getBlock() == &block_) {
      copies_.erase({assign, transfer.getType()});
      copies_.try_emplace({value, transfer.getType()}, transfer);
    }
  }
  assign.replaceAllUsesWith(value);
  assign.erase();
}

SmallVector<Block*> placeableBlocks(FuncOp function) {
  SmallVector<Block*> blocks = {&function.front()};
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (ForOp loop : blocks[i]->getOps<ForOp>()) blocks.push_back(&loop.getRegion().front());
  }
  return blocks;
}

void introduceTransfers(ModuleOp module) {
  const CallGraph graph(module);
  graph.checkSignatures();
  for (FuncOp function : llvm::reverse(graph.bottomUp())) {
    if (!topologyOf(function)) continue;
    repeatUnassignsIn(function, graph.callsOf(function));
    for (Block* block : placeableBlocks(function)) {
      placeSums(*block);
      connectCasts(*block);
    }
    function.walk([](UnassignOp cast) {
      if (cast->use_empty()) cast.erase();
    });
  }
}

}  // namespace tpusim::mpmd
