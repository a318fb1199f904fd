// Puts every operation that has no mesh into a fragment.
//
// The walk goes backwards, so when it reaches an operation, all its users are assigns. It then
// moves into the fragments that those feed, or gets a fragment of its own on each of their meshes.
// Either way its inputs gain assigns, which keeps that invariant.
#include "compiler/mpmd/infer/analysis.h"
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

/// The meshes of an argument or a result. It keeps its place for the first, and each other one is
/// appended to the signature. Empty for what is not a plain tensor.
using Meshes = SmallVector<StringAttr>;

struct Signature {
  SmallVector<Meshes> arguments;
  SmallVector<Meshes> results;
};

Meshes meshesWanting(ValueRange values) {
  Meshes meshes;
  for (const Value value : values) {
    for (Operation* user : value.getUsers()) {
      if (auto wanted = dyn_cast<AssignOp>(user)) meshes.push_back(meshOf(wanted));
    }
  }
  sortByName(meshes);
  return meshes;
}

/// Gives each user of `value` the version for its mesh, or else the first.
void distribute(Value value, ArrayRef<StringAttr> meshes, ArrayRef<Value> versions) {
  for (OpOperand& use : llvm::make_early_inc_range(value.getUses())) {
    auto wanted = dyn_cast<AssignOp>(use.getOwner());
    const size_t index = wanted ? llvm::find(meshes, meshOf(wanted)) - meshes.begin() : 0;
    if (!isa<UnassignOp>(use.getOwner()) || use.getOwner() != versions[0].getDefiningOp())
      use.set(versions[index < meshes.size() ? index : 0]);
  }
}

/// Makes `op` take each operand on all its meshes.
void spreadOperands(Operation* op, ArrayRef<Meshes> meshes) {
  OpBuilder builder(op);
  SmallVector<Value> extra;
  for (auto [operand, own] : llvm::zip(op->getOpOperands(), meshes)) {
    const Value value = operand.get();
    for (const StringAttr mesh : own) {
      const Value placed = assign(builder, op->getLoc(), value, onMesh(value.getType(), mesh));
      mesh == own.front() ? operand.set(placed) : extra.push_back(placed);
    }
  }
  op->insertOperands(op->getNumOperands(), extra);
}

/// Replaces the values `plain` by unassigns of `placed`, which are in the order that
/// `spreadOperands` uses.
void gather(OpBuilder& builder, ValueRange plain, ValueRange placed, ArrayRef<Meshes> meshes) {
  size_t extra = meshes.size();
  for (const auto [index, own] : llvm::enumerate(meshes)) {
    SmallVector<Value> versions = {placed[index]};
    for (size_t i = 1; i < own.size(); ++i) versions.push_back(placed[extra++]);
    for (Value& version : llvm::MutableArrayRef(versions).take_front(own.size()))
      version = unassign(builder, version.getLoc(), version);
    if (versions[0] != plain[index]) distribute(plain[index], own, versions);
  }
}

class Rewriter {
 public:
  Rewriter(ModuleOp module, int max_clones) : analysis_(module), max_clones_(max_clones) {
    analysis_.graph.checkSignatures();
    for (FuncOp function : analysis_.graph.bottomUp()) {
      if (!topologyOf(function)) continue;
      if (function.isPublic()) {
        rewrite(function.front());
      } else {
        rewriteCallee(function);
      }
      refreshType(function);
    }
    for (Operation* fragment : grown_) dropVacatedOperands(fragment);
  }

 private:
  void rewrite(Block& body) {
    const auto isPending = [](Operation* op) { return isMeshless(op) || isa<CallOp, ForOp>(op); };
    for (Operation* op :
         reversed(llvm::filter_to_vector(llvm::make_pointer_range(body), isPending))) {
      if (const auto call = dyn_cast<CallOp>(op)) {
        rewriteCall(call);
      } else if (const auto loop = dyn_cast<ForOp>(op)) {
        rewriteLoop(loop);
      } else {
        analysis_.uses.set(op, nullptr);
        analysis_.sources.set(op, nullptr);
        if (op->hasAttr(kReduceAttr)) op->removeAttr(kReduceAttr);
        if (!absorb(op)) wrap(op);
        op->erase();
      }
    }
  }

  /// Where a value goes if no assign asks for it.
  StringAttr fallback(Value value, Operation* op) const {
    if (const StringAttr mesh = pick(analysis_.useOf(value))) return mesh;
    const StringAttr mesh = pick(analysis_.srcOf(value));
    return mesh ? mesh : defaultMesh(op);
  }

  void rewriteCallee(FuncOp callee) {
    Signature signature;
    for (const auto [index, value] : llvm::enumerate(returnOf(callee)->getOperands())) {
      Meshes& meshes = signature.results.emplace_back();
      if (isPlainTensor(value)) meshes = namesOf(analysis_.uses.ofResult(callee, index));
      if (isPlainTensor(value) && meshes.empty()) meshes = {fallback(value, callee)};
    }
    spreadOperands(returnOf(callee), signature.results);
    Block& body = callee.front();
    rewrite(body);

    const SmallVector<Value> plain(body.getArguments());
    for (Value argument : plain) {
      Meshes& meshes = signature.arguments.emplace_back(meshesWanting(argument));
      if (isPlainTensor(argument) && meshes.empty()) meshes = {fallback(argument, callee)};
      const Type tensor = argument.getType();
      for (const StringAttr mesh : meshes) {
        mesh == meshes.front() ? argument.setType(onMesh(tensor, mesh))
                               : (void)body.addArgument(onMesh(tensor, mesh), argument.getLoc());
      }
    }
    OpBuilder builder(callee.getBody());
    gather(builder, plain, body.getArguments(), signature.arguments);
    callee.removeArgAttrsAttr();
    callee.removeResAttrsAttr();
    signatures_[callee] = std::move(signature);
  }

  void rewriteCall(CallOp call) {
    FuncOp callee = analysis_.graph.calleeOf(call);
    if (!signatures_.contains(callee))
      reject(call.getLoc(),
             "@{} must be private and have a topology. Run mpmd-copy-topology-from-main.",
             call.getCallee());
    const Signature& signature = signatures_.at(callee);
    spreadOperands(call, signature.arguments);
    OpBuilder builder(call);
    auto placed = CallOp::create(builder, call.getLoc(), callee.getResultTypes(), call.getInputs(),
                                 call.getCalleeAttr());
    placed->setDiscardableAttrs(call->getDiscardableAttrDictionary());
    gather(builder, call.getOutputs(), placed.getOutputs(), signature.results);
    call.erase();
  }

  /// Each carried value stays on one mesh.
  void rewriteLoop(ForOp loop) {
    Block& body = loop.getRegion().front();
    SmallVector<Meshes> meshes;
    for (const auto [argument, result] : llvm::zip(body.getArguments(), loop.getOutputs())) {
      Meshes own = analysis_.useOf(argument) ? Meshes() : meshesWanting(result);
      if (own.empty() && isPlainTensor(argument)) own = {fallback(argument, loop)};
      meshes.emplace_back(ArrayRef(own).take_front());
    }
    spreadOperands(body.getTerminator(), meshes);
    rewrite(body);
    spreadOperands(loop, meshes);
    OpBuilder builder(loop.getRegion());
    for (auto [argument, input] : llvm::zip(body.getArguments(), loop.getInputs())) {
      if (isPlainTensor(argument)) pinArgument(builder, argument, input.getType());
    }
    const BlockArgument index = body.getArguments().back();
    if (const Meshes own = meshesWanting(index); !own.empty())
      pinArgument(builder, index, onMesh(index.getType(), own.front()));
    loop->removeAttr("arg_attrs");

    builder.setInsertionPointAfter(loop);
    for (auto [result, input] : llvm::zip(loop.getOutputs(), loop.getInputs())) {
      if (!isPlainTensor(result)) continue;
      result.setType(input.getType());
      const auto isAssign = [](OpOperand& use) { return isa<AssignOp>(use.getOwner()); };
      if (llvm::any_of(result.getUses(), isAssign))
        result.replaceUsesWithIf(unassign(builder, loop.getLoc(), result), isAssign);
    }
  }

  /// Copies `op` into the fragments that use it, if nothing else does and the copies are few or
  /// cheap.
  bool absorb(Operation* op) {
    if (!mlir::isMemoryEffectFree(op)) return false;
    // For each fragment that uses `op`, pairs of an operand's position and the result of `op` that
    // it is.
    llvm::SmallMapVector<Operation*, SmallVector<std::pair<unsigned, unsigned>, 2>, 2> consumers;
    for (OpOperand& use : op->getUses()) {
      if (!isa<AssignOp>(use.getOwner())) return false;
      for (OpOperand& onward : use.getOwner()->getUses()) {
        if (!isa<FragmentOp>(onward.getOwner())) return false;
        consumers[onward.getOwner()].emplace_back(
            onward.getOperandNumber(), cast<mlir::OpResult>(use.get()).getResultNumber());
      }
    }
    const bool is_cheap =
        op->getNumOperands() <= 1 && op->getNumResults() == 1 && op->getNumRegions() == 0;
    if (!is_cheap && std::cmp_greater(consumers.size(), max_clones_)) return false;

    SmallVector<Value> inputs = op->getNumRegions() > 0 ? capturesOf(op) : SmallVector<Value>();
    llvm::append_range(inputs, op->getOperands());
    for (const auto& [fragment, links] : consumers) {
      grown_.insert(fragment);
      mlir::IRMapping values;
      for (const Value input : inputs)
        values.map(input, argumentFor(cast<FragmentOp>(fragment), input));
      Operation* copy = OpBuilder(fragment->getRegion(0)).clone(*op, values);
      for (const auto [operand, result] : links) {
        fragment->getRegion(0).getArgument(operand).replaceAllUsesWith(copy->getResult(result));
        fragment->getOpOperand(operand).drop();
        arguments_.erase({fragment, op->getResult(result)});
      }
    }
    for (Operation* user : llvm::make_early_inc_range(op->getUsers())) user->erase();
    return true;
  }

  Value argumentFor(FragmentOp fragment, Value input) {
    Value& argument = arguments_[{fragment, input}];
    if (argument) return argument;
    OpBuilder builder(fragment);
    fragment->insertOperands(fragment->getNumOperands(),
                             assign(builder, input.getLoc(), input,
                                    onMesh(input.getType(), fragment.getMeshNameAttr())));
    return argument = fragment.getRegion().addArgument(input.getType(), input.getLoc());
  }

  /// `absorb` leaves holes among the operands, since closing each at once would be quadratic.
  static void dropVacatedOperands(Operation* fragment) {
    llvm::BitVector vacated(fragment->getNumOperands());
    for (OpOperand& operand : fragment->getOpOperands())
      vacated[operand.getOperandNumber()] = !operand.get();
    fragment->eraseOperands(vacated);
    fragment->getRegion(0).front().eraseArguments(vacated);
  }

  static void wrap(Operation* op) {
    Meshes meshes = meshesWanting(op->getResults());
    if (meshes.empty()) meshes = {defaultMesh(op)};
    OpBuilder builder(op);
    SmallVector<SmallVector<Value>> versions(op->getNumResults());
    for (const StringAttr mesh : meshes) {
      FragmentOp fragment = wrapInFragment(builder, op, mesh, "infer_mesh_wrap_meshless_ops");
      for (auto [own, result] : llvm::zip(versions, fragment.getOutputs()))
        own.push_back(unassign(builder, op->getLoc(), result));
    }
    for (const auto [result, own] : llvm::zip(op->getResults(), versions))
      distribute(result, meshes, own);
  }

  const Analysis analysis_;
  int max_clones_;
  DenseMap<FuncOp, Signature> signatures_;
  /// The arguments that `absorb` has added, by fragment and by the value outside.
  DenseMap<std::pair<Operation*, Value>, Value> arguments_;
  DenseSet<Operation*> grown_;
};

}  // namespace

void rewriteUsingAnalysis(ModuleOp module, int max_clones) {
  const Rewriter rewriter(module, max_clones);
}

}  // namespace tpusim::mpmd
