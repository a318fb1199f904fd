// The passes on loops and calls: unrolling, inlining, and removing the arguments that a callee does
// not need.
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

/// Copies a body to the builder's place, and gives what the copy returns.
SmallVector<Value> copyBody(OpBuilder& builder, Block& body, ValueRange arguments,
                            llvm::function_ref<void(Operation*)> on_copy) {
  mlir::IRMapping values;
  values.map(body.getArguments(), arguments);
  for (Operation& op : body.without_terminator()) on_copy(builder.clone(op, values));
  return llvm::map_to_vector(body.back().getOperands(),
                             [&](Value value) { return values.lookupOrDefault(value); });
}

/// Inlines a call. The inlined calls and fragments inherit its microbatch.
void inlineCall(Operation* call, FuncOp callee) {
  OpBuilder builder(call);
  const mlir::Attribute counter = call->getAttr(kCallCounterAttr);
  call->replaceAllUsesWith(
      copyBody(builder, callee.front(), call->getOperands(), [&](Operation* op) {
        if (counter && isa<FragmentOp, CallOp>(op)) op->setAttr(kCallCounterAttr, counter);
      }));
  call->erase();
}

void inlinePlainCalls(FuncOp function, const mlir::SymbolTable& symbols, DenseSet<FuncOp>& active,
                      llvm::SetVector<FuncOp>& done) {
  if (done.contains(function)) return;
  active.insert(function);
  function.walk([&](mlir::func::CallOp call) {
    auto callee = symbols.lookup<FuncOp>(call.getCalleeAttr().getAttr());
    if (!callee.getBody().hasOneBlock() || active.contains(callee))
      reject(call.getLoc(), "cannot inline @{}, which recurses, branches or has no body",
             call.getCallee());
    inlinePlainCalls(callee, symbols, active, done);
    inlineCall(call, callee);
  });
  active.erase(function);
  done.insert(function);
}

void eraseUncalledFunctions(ModuleOp module) {
  DenseSet<StringRef> called;
  for (const mlir::SymbolTable::SymbolUse& use :
       mlir::SymbolTable::getSymbolUses(&module.getBodyRegion())
           .value_or(mlir::SymbolTable::UseRange({})))
    called.insert(use.getSymbolRef().getRootReference());
  module.walk([&](CallOp call) { called.insert(call.getCallee()); });
  for (FuncOp function : llvm::make_early_inc_range(module.getOps<FuncOp>())) {
    if (function.isPrivate() && !called.contains(function.getName())) function.erase();
  }
}

/// A simpler value that can replace `op`, or null. A broadcast constant becomes a constant, which
/// each mesh can then make for itself.
Value simplified(Operation* op) {
  if (op->getNumOperands() != 1 || op->getNumResults() != 1) return nullptr;
  OpBuilder builder(op);
  const Value input = op->getOperand(0);
  const Type type = op->getResult(0).getType();
  const StringRef name = op->getName().getStringRef();
  if (name == "chlo.square") {
    return builder
        .create(op->getLoc(), builder.getStringAttr("stablehlo.multiply"), {input, input}, type)
        ->getResult(0);
  }
  if (input.getType() == type && (name == "stablehlo.convert" || isa<stablehlo::ReshapeOp>(op)))
    return input;
  auto constant = input.getDefiningOp<stablehlo::ConstantOp>();
  auto fill = constant ? dyn_cast<mlir::SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!fill || !isa<stablehlo::BroadcastInDimOp, stablehlo::ReshapeOp, stablehlo::TransposeOp>(op))
    return nullptr;
  return stablehlo::ConstantOp::create(builder, op->getLoc(), type,
                                       fill.resizeSplat(cast<mlir::ShapedType>(type)));
}

void unroll(ForOp loop) {
  Block& body = loop.getRegion().front();
  const auto index_type = dyn_cast<RankedTensorType>(body.getArguments().back().getType());
  if (!index_type) reject(loop.getLoc(), "a loop must be unrolled before its index has a mesh");
  OpBuilder builder(loop);
  SmallVector<Value> carried(loop.getInputs());
  for (const uint32_t step : llvm::seq(loop.getIterations())) {
    const auto index = mlir::DenseElementsAttr::get(
        index_type, llvm::APInt(64, step).zextOrTrunc(index_type.getElementTypeBitWidth()));
    carried.push_back(stablehlo::ConstantOp::create(builder, loop.getLoc(), index_type, index));
    carried = copyBody(builder, body, carried, [&](Operation* op) {
      if (isa<CallOp>(op)) op->setAttr(kCallCounterAttr, builder.getUI32IntegerAttr(step));
    });
  }
  loop.replaceAllUsesWith(carried);
  loop.erase();
}

void eraseUnusedArguments(FuncOp callee, ArrayRef<CallOp> calls) {
  llvm::BitVector unused(callee.getNumArguments());
  for (const BlockArgument argument : callee.getArguments())
    unused[argument.getArgNumber()] = argument.use_empty();
  (void)callee.eraseArguments(unused);
  for (const CallOp call : calls) call->eraseOperands(unused);
}

}  // namespace

void simplifyStablehlo(ModuleOp module) {
  const mlir::SymbolTable symbols(module);
  DenseSet<FuncOp> active;
  llvm::SetVector<FuncOp> done;
  for (const FuncOp function : module.getOps<FuncOp>())
    inlinePlainCalls(function, symbols, active, done);
  eraseUncalledFunctions(module);
  module.walk([](Operation* op) {
    if (const Value value = simplified(op)) {
      op->getResult(0).replaceAllUsesWith(value);
      op->erase();
    }
  });
}

void unrollForLoops(ModuleOp module) { module.walk(unroll); }

void sinkNegligibleOpsIntoCallOp(ModuleOp module) {
  const CallGraph graph(module);
  graph.checkSignatures();
  for (FuncOp callee : llvm::reverse(graph.bottomUp())) {
    const ArrayRef<CallOp> calls = graph.callsOf(callee);
    if (calls.empty()) continue;
    OpBuilder builder(callee.getBody());
    for (BlockArgument argument : callee.getArguments()) {
      const auto operandOf = [&](CallOp call) { return call.getOperand(argument.getArgNumber()); };
      Operation* producer = operandOf(calls.front()).getDefiningOp();
      if (producer && isNegligible(producer) && llvm::all_equal(llvm::map_range(calls, operandOf)))
        argument.replaceAllUsesWith(builder.clone(*producer)->getResult(0));
    }
    eraseUnusedArguments(callee, calls);
  }
}

void eraseUnusedCalleeBlockArguments(ModuleOp module) {
  const CallGraph graph(module);
  graph.checkSignatures();
  for (FuncOp callee : graph.bottomUp()) {
    SmallVector<CallOp> calls(graph.callsOf(callee));
    if (calls.empty()) continue;
    llvm::BitVector passed_through(callee.getNumResults());
    for (const auto [index, returned] : llvm::enumerate(returnOf(callee)->getOperands())) {
      const auto argument = dyn_cast<BlockArgument>(returned);
      if (!argument) continue;
      passed_through.set(index);
      for (CallOp call : calls)
        call.getResult(index).replaceAllUsesWith(call.getOperand(argument.getArgNumber()));
    }
    returnOf(callee)->eraseOperands(passed_through);
    (void)callee.eraseResults(passed_through);
    eraseUnusedArguments(callee, calls);
    for (const CallOp call : calls)
      mlir::IRRewriter(module.getContext()).eraseOpResults(call, passed_through);
  }
}

void callInline(ModuleOp module) {
  const CallGraph graph(module);
  graph.checkSignatures();
  for (const FuncOp callee : graph.bottomUp()) {
    for (const CallOp call : graph.callsOf(callee)) inlineCall(call, callee);
  }
  eraseUncalledFunctions(module);
}

}  // namespace tpusim::mpmd
