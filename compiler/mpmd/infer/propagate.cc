// Computes the sets that analysis.h describes. All the calls of a function share its sets, and its
// body is walked again only when a call changes them.
#include "compiler/mpmd/infer/analysis.h"
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

SmallVector<FuncOp> uncalled(ModuleOp module, const CallGraph& graph) {
  return llvm::filter_to_vector(mpmdFunctions(module),
                                [&](FuncOp function) { return graph.callsOf(function).empty(); });
}

class UsePropagator : public Analysis {
 public:
  using Analysis::Analysis;

  /// Returns whether the set of an argument grew.
  bool visit(Block& body) {
    for (Operation& op : llvm::reverse(body)) {
      if (auto assign = dyn_cast<AssignOp>(op)) {
        uses.set(assign, singleton(meshOf(assign), assign.getOrigin().value_or("")));
      } else if (const auto call = dyn_cast<CallOp>(op)) {
        visit(call);
      } else if (auto loop = dyn_cast<ForOp>(op)) {
        while (visit(loop.getRegion().front())) {
        }
      } else if (isMeshless(&op) || isa<UnassignOp, BroadcastOp, ReduceOp>(op)) {
        MeshSet all = uses.of(&op);
        for (const Value result : op.getResults()) all = unite(all, usersOf(result));
        uses.set(&op, all);
      }
    }
    bool grew = false;
    for (const BlockArgument argument : body.getArguments())
      grew |= uses.setArgument(argument, unite(uses.ofArgument(argument), usersOf(argument)));
    return grew;
  }

 private:
  /// A result that feeds the next call is wanted wherever that argument is, hence the loop.
  void visit(CallOp call) {
    FuncOp callee = graph.calleeOf(call);
    while (true) {
      bool is_stale = visited_.insert(callee).second;
      for (const unsigned i : llvm::seq(std::min(call.getNumResults(), callee.getNumResults())))
        is_stale |=
            uses.setResult(callee, i, unite(uses.ofResult(callee, i), usersOf(call.getResult(i))));
      if (!is_stale) return;
      visit(callee.front());
    }
  }

  DenseSet<FuncOp> visited_;
};

class SrcPropagator : public Analysis {
 public:
  using Analysis::Analysis;

  /// The program's caller can put an input wherever it is wanted.
  void start(FuncOp function) {
    for (const BlockArgument input : function.getArguments()) {
      if (isPlainTensor(input) && uses.ofArgument(input))
        sources.setArgument(input, extend(nullptr, uses.ofArgument(input), kInferredInput));
    }
    visit(function.front());
  }

 private:
  void visit(Block& body) {
    for (Operation& op : body) {
      if (const auto cast = dyn_cast<UnassignOp>(op)) {
        sources.set(cast, sourcesOf(cast));
      } else if (auto call = dyn_cast<CallOp>(op)) {
        Block& callee = graph.calleeOf(call).front();
        const bool is_first = visited_.insert(&callee).second;
        if (narrow(callee, call.getInputs()) || is_first) visit(callee);
      } else if (auto loop = dyn_cast<ForOp>(op)) {
        Block& inner = loop.getRegion().front();
        narrow(inner, loop.getInputs());
        do {
          visit(inner);
        } while (narrow(inner, inner.back().getOperands()));
      } else if (isMeshless(&op) || isa<AssignOp>(op)) {
        visit(&op);
      }
    }
  }

  bool narrow(Block& body, ValueRange operands) {
    bool changed = false;
    for (const auto [argument, operand] : llvm::zip(body.getArguments(), operands)) {
      if (isPlainTensor(argument))
        changed |=
            sources.setArgument(argument, intersect(sources.ofArgument(argument), srcOf(operand)));
    }
    return changed;
  }

  MeshSet sourcesOf(UnassignOp cast) {
    Value placed = cast.getTensor();
    const auto [copies, is_new] = transferred_.try_emplace(placed);
    for (Operation* user :
         is_new ? llvm::to_vector(placed.getUsers()) : SmallVector<Operation*>()) {
      if (auto transfer = dyn_cast<TransferOp>(user))
        copies->second = unite(copies->second, singleton(meshOf(transfer), ""));
    }
    const MeshSet own = singleton(meshOf(placed), cast.getOrigin().value_or(""));
    const MeshSet all = extend(own, copies->second, kTransferred);
    auto function = dyn_cast<FuncOp>(placed.getParentBlock()->getParentOp());
    const bool is_input = isa<BlockArgument>(placed) && function && function.isPublic();
    return is_input ? extend(all, usersOf(cast), kInferredInput) : all;
  }

  static ReductionAttr tagOf(Operation* op) {
    return op ? op->getAttrOfType<ReductionAttr>(kReduceAttr) : nullptr;
  }

  /// The reduction that `op` could be part of.
  static std::optional<Reduction> candidate(Operation* op) {
    Operation* reduce =
        isa<stablehlo::ConcatenateOp>(op) && op->hasOneUse() ? *op->user_begin() : op;
    return reductionOf(stackOf(reduce) ? stablehlo::combinerOf(reduce->getRegion(0)) : op);
  }

  /// Operands that have no mesh in common can still be reduced across meshes, on any mesh that has
  /// one of them.
  void visit(Operation* op) {
    const std::optional<Reduction> reduction = candidate(op);
    MeshSet common;
    MeshSet any;
    bool continues_reduction = false;
    bool is_lost = false;
    for (const Value input : inputsOf(op)) {
      const MeshSet own = srcOf(input);
      common = intersect(common, own);
      if (!reduction) continue;
      any = unite(any, own);
      is_lost |= isEmpty(own);
      const ReductionAttr tag = tagOf(input.getDefiningOp());
      continues_reduction |= tag && tag.getValue() == *reduction;
    }
    if (!common) return;
    const bool reduces = reduction && !is_lost && (isEmpty(common) || continues_reduction);
    sources.set(op, reduces ? any : common);
    if (reduces) {
      op->setAttr(kReduceAttr, ReductionAttr::get(op->getContext(), *reduction));
    } else if (tagOf(op)) {
      op->removeAttr(kReduceAttr);
    }
  }

  DenseSet<Block*> visited_;
  /// The meshes that a mesh tensor is transferred to.
  DenseMap<Value, MeshSet> transferred_;
};

}  // namespace

void populateUseSet(ModuleOp module) {
  UsePropagator propagator(module);
  for (FuncOp function : uncalled(module, propagator.graph)) propagator.visit(function.front());
  propagator.uses.save();
}

void populateSrcSet(ModuleOp module) {
  SrcPropagator propagator(module);
  for (const FuncOp function : uncalled(module, propagator.graph)) propagator.start(function);
  propagator.sources.save();
}

}  // namespace tpusim::mpmd
