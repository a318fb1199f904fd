// The errors of inference. One cause gives one error, which traces the conflict to the user's
// names:
//
//     Mesh assignment is not possible for op as it is used in {m2} but it can only be placed on
//     {m1} ...
//       It is computed from:
//         named_computation "stage1": m1[stage1]
//       It is used by:
//         named_computation "stage2": m2[stage2]
#include "compiler/mpmd/infer/analysis.h"
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

constexpr const char* kImpossible = "Mesh assignment is not possible for";
constexpr const char* kRemedy =
    "Assign the computations involved to one mesh, move this into a named computation, allow the "
    "transfer with mpmd.broadcast or mpmd.reduce, or turn on infer-transfers "
    "(mpmd_infer_transfers among a config's options).";
constexpr size_t kMostLines = 8;

std::string quotedName(Location location, unsigned number) {
  const auto name = dyn_cast<mlir::NameLoc>(location);
  return name ? fmt::format("\"{}\"", name.getName()) : std::to_string(number);
}

std::string line(const std::string& what, StringAttr mesh, std::optional<StringRef> origin) {
  return fmt::format("{}: {}{}", what, mesh, origin ? fmt::format("[{}]", *origin) : "");
}

std::string describeSource(UnassignOp cast) {
  const Value placed = cast.getTensor();
  const StringRef origin = cast.getOrigin().value_or(kUserInput);
  const auto input = dyn_cast<BlockArgument>(placed);
  std::string what = cast.getOrigin() ? fmt::format("named_tensor \"{}\"", origin) : "A value";
  if (input && (origin == kUserInput || origin == kConstrainedInput)) {
    what = "Input " + quotedName(cast.getLoc(), input.getArgNumber());
  } else if (cast.getOrigin() && placed.getDefiningOp<FragmentOp>()) {
    what = fmt::format("named_computation \"{}\"", origin);
  }
  return line(what, meshOf(placed), cast.getOrigin());
}

std::string describeUse(AssignOp cast) {
  std::string what = fmt::format("named_tensor \"{}\"", cast.getOrigin().value_or(""));
  for (OpOperand& use : cast->getUses()) {
    if (isa<mlir::func::ReturnOp>(use.getOwner()))
      what = "Output " + quotedName(cast.getLoc(), use.getOperandNumber());
    if (isa<FragmentOp>(use.getOwner()))
      what = fmt::format("named_computation \"{}\"", cast.getOrigin().value_or(""));
  }
  return line(what, meshOf(cast), cast.getOrigin());
}

/// Searches depth first from `starts`. `step` may add a line, and gives the values to go on to.
std::string trace(StringRef title, ArrayRef<Value> starts,
                  llvm::function_ref<SmallVector<Value>(Value, SmallVector<std::string>&)> step) {
  SmallVector<std::string> lines;
  SmallVector<Value> pending(llvm::reverse(starts));
  DenseSet<Value> seen;
  while (!pending.empty() && lines.size() < kMostLines) {
    const Value value = pending.pop_back_val();
    if (seen.insert(value).second) llvm::append_range(pending, llvm::reverse(step(value, lines)));
  }
  lines.erase(llvm::unique(lines), lines.end());
  return lines.empty() ? "" : fmt::format("\n  {}:\n    {}", title, llvm::join(lines, "\n    "));
}

std::string traceSources(const Analysis& analysis, ArrayRef<Value> starts) {
  return trace("It is computed from", starts, [&](Value value, SmallVector<std::string>& lines) {
    SmallVector<Value> next = analysis.feeding(value);
    if (const auto cast = value.getDefiningOp<UnassignOp>()) lines.push_back(describeSource(cast));
    if (const auto input = dyn_cast<BlockArgument>(value); input && next.empty()) {
      const MeshSet src = analysis.srcOf(input);
      lines.push_back(fmt::format("Input {}: {}", quotedName(input.getLoc(), input.getArgNumber()),
                                  src ? describe(src, true) : "any mesh"));
    }
    return next;
  });
}

std::string traceUses(const Analysis& analysis, ArrayRef<Value> starts) {
  return trace("It is used by", starts, [&](Value value, SmallVector<std::string>& lines) {
    SmallVector<Value> next;
    if (const auto cast = value.getDefiningOp<AssignOp>()) {
      lines.push_back(describeUse(cast));
      return next;
    }
    for (OpOperand& use : value.getUses()) {
      Operation* user = use.getOwner();
      const unsigned index = use.getOperandNumber();
      if (isMeshless(user) || isa<AssignOp>(user)) {
        llvm::append_range(next, user->getResults());
      } else if (const auto call = dyn_cast<CallOp>(user)) {
        FuncOp callee = analysis.graph.calleeOf(call);
        if (index < callee.getNumArguments()) next.push_back(callee.getArgument(index));
      } else if (isa<mlir::func::ReturnOp>(user)) {
        for (CallOp caller : analysis.graph.callsOf(user->getParentOfType<FuncOp>())) {
          if (index < caller.getNumResults()) next.push_back(caller.getResult(index));
        }
      }
    }
    return next;
  });
}

/// Names a callee for an error message, without the prefix that Shardy's Python front end adds.
std::string describeCall(FuncOp callee) {
  StringRef name = callee.getName();
  name.consume_front("shardy_mpmd");
  return fmt::format("mpmd.call \"{}\"", name);
}

std::string describeArgument(BlockArgument argument) {
  return fmt::format("arg{} of {}", argument.getArgNumber(),
                     describeCall(cast<FuncOp>(argument.getOwner()->getParentOp())));
}

/// Reports the last operation that needs a transfer, and none that merely feeds it.
class TransferChecker {
 public:
  TransferChecker(ModuleOp module, int error_limit) : analysis_(module), errors_(error_limit) {
    for (FuncOp function : analysis_.graph.bottomUp()) {
      if (!topologyOf(function)) continue;
      for (Operation* op : reversed(placeableOps(function.front()))) check(op);
      if (!function.isPublic()) checkCallee(function);
    }
    errors_.rejectIfAny();
  }

 private:
  static bool needsTransfer(MeshSet use, MeshSet src) {
    return src && llvm::any_of(namesOf(use), [&](StringAttr mesh) { return !entryOf(src, mesh); });
  }

  bool needsTransfer(Operation* op) const {
    return needsTransfer(analysis_.uses.of(op), analysis_.sources.of(op));
  }

  void check(Operation* op) {
    if (!(isMeshless(op) || isa<AssignOp>(op)) || !needsTransfer(op)) return;
    if (llvm::any_of(op->getResults(), [&](Value value) { return explained_.contains(value); }))
      return;
    if (auto cast = dyn_cast<AssignOp>(op)) {
      // The error is better reported at the operation that computes the value. A reduce needs no
      // error, since it transfers its operands anyway.
      Operation* producer = analysis_.resolve(cast.getTensor()).getDefiningOp();
      if (producer &&
          (isa<ReduceOp>(producer) || (isMeshless(producer) && needsTransfer(producer))))
        return;
    }
    report(op->getLoc(), "op", analysis_.uses.of(op), analysis_.sources.of(op), inputsOf(op),
           llvm::to_vector_of<Value>(op->getResults()));
  }

  void checkCallee(FuncOp callee) {
    for (const BlockArgument input : callee.getArguments()) {
      const MeshSet use = analysis_.useOf(input);
      if (!explained_.contains(input) && needsTransfer(use, analysis_.srcOf(input)))
        report(callee.getLoc(), describeArgument(input), use, analysis_.srcOf(input), {input},
               {input});
    }
    DenseSet<std::pair<unsigned, unsigned>> checked;
    for (CallOp call : analysis_.graph.callsOf(callee)) {
      for (const auto [operand, input] : llvm::zip(call.getInputs(), callee.getArguments())) {
        auto earlier = operand.getDefiningOp<CallOp>();
        if (!earlier || earlier.getCallee() != call.getCallee()) continue;
        const unsigned result = cast<mlir::OpResult>(operand).getResultNumber();
        if (checked.insert({result, input.getArgNumber()}).second)
          checkCarried(callee, result, input);
      }
    }
  }

  void checkCarried(FuncOp callee, unsigned result, BlockArgument input) {
    const MeshSet given = analysis_.uses.ofResult(callee, result);
    const MeshSet taken = analysis_.useOf(input);
    if (!taken || namesOf(given) == namesOf(taken)) return;
    errors_.add(callee.getLoc(), [&] {
      return fmt::format(
          "{} {} as it passes result {} to arg {} but they have mismatching mesh "
          "assignments: res: {}, arg: {}. End the call on the mesh where the next begins, "
          "with a named tensor, or turn on infer-transfers.",
          kImpossible, describeCall(callee), result, input.getArgNumber(), describe(given, true),
          describe(taken, true));
    });
  }

  void report(Location location, const std::string& subject, MeshSet use, MeshSet src,
              SmallVector<Value> inputs, ArrayRef<Value> outputs) {
    errors_.add(location, [&] {
      return fmt::format(
          "{} {} as it is used in {} but it can only be placed on {} without "
          "introducing a transfer. {}{}{}",
          kImpossible, subject, describe(use), describe(src), kRemedy,
          traceSources(analysis_, inputs), traceUses(analysis_, outputs));
    });
    while (!inputs.empty()) {
      const Value value = inputs.pop_back_val();
      if (explained_.insert(value).second) inputs.append(analysis_.feeding(value));
    }
  }

  const Analysis analysis_;
  Errors errors_;
  DenseSet<Value> explained_;
};

}  // namespace

void validateSrcSetNotEmpty(ModuleOp module, int error_limit) {
  const Analysis analysis(module);
  Errors errors(error_limit);
  const auto isStranded = [&](Value value) {
    Operation* op = analysis.resolve(value).getDefiningOp();
    return isEmpty(analysis.srcOf(value)) || (op && op->hasAttr(kReduceAttr));
  };
  for (FuncOp function : mpmdFunctions(module)) {
    for (const BlockArgument input : function.getArguments()) {
      if (function.isPublic() || !isStranded(input)) continue;
      // A result that cannot be placed, and that one call passes to the next, is reported only
      // once.
      const auto isCause = [&](Value operand) {
        return !operand.getDefiningOp<CallOp>() && isStranded(operand);
      };
      if (llvm::any_of(analysis.feeding(input), isCause)) continue;
      errors.add(function.getLoc(), [&] {
        return fmt::format("{} {} as its callers' operands are on conflicting meshes. {}{}",
                           kImpossible, describeArgument(input), kRemedy,
                           traceSources(analysis, {input}));
      });
    }
    for (Operation* op : placeableOps(function.front())) {
      if (!isMeshless(op) || !(isEmpty(analysis.sources.of(op)) || op->hasAttr(kReduceAttr)))
        continue;
      const SmallVector<Value> inputs = inputsOf(op);
      if (llvm::any_of(inputs, isStranded)) continue;
      errors.add(op->getLoc(), [&] {
        return fmt::format("{} op as its operands are on conflicting meshes. {}{}", kImpossible,
                           kRemedy, traceSources(analysis, inputs));
      });
    }
  }
  errors.rejectIfAny();
}

void validateNoAdditionalTransfersNeeded(ModuleOp module, int error_limit) {
  const TransferChecker checker(module, error_limit);
}

}  // namespace tpusim::mpmd
