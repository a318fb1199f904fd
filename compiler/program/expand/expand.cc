// The pass `program-expand`. It chooses the expansion of each operation, and reports the operations
// that have none.
#include <deque>

#include "compiler/common/types.h"
#include "compiler/program/expand/expansions.h"
#include "compiler/program/fuse/buffers.h"
#include "compiler/program/steps.h"
#include "isa/limits.h"

namespace tpusim::program {
namespace {

void requireSupportedType(Value value, Operation* user) {
  const auto tensor = dyn_cast<RankedTensorType>(value.getType());
  if (!tensor || !tensor.hasStaticShape() || tensor.getElementType().isF16() ||
      !tensor.getElementType().isIntOrFloat())
    unsupported(user, fmt::format("a value of type {}", compiler::textOf(value.getType())));
  if (static_cast<double>(tensor.getNumElements()) >= limits::kElements)
    failAt(user, ErrorKind::kUnsupported,
           fmt::format("{} is past tpusim's limit of 2^40 elements on one device.",
                       compiler::textOf(tensor)));
  compiler::formatOf(tensor, user);
}

Values expandCustomCall(ArrayBuilder& b, hlo::CustomCallOp call) {
  const StringRef target = call.getCallTargetName();
  if (isPallasCall(call) || isPlacement(call)) return {};
  if (target == "ApproxTopK") return expandApproxTopK(b, call);
  if (target == "AllocateBuffer" && call.getNumResults() == 1)
    return {b.splatLike(0, call.getResult(0))};
  if (target == "LayoutConstraint" && call.getOperandTypes() == call.getResultTypes())
    return call.getOperands();
  unsupported(call, target.contains("callback") ? "host callbacks in a whole program"
                                                : fmt::format("the custom call @{}", target.str()));
}

/// Starts become s32, which is what the scalar unit reads.
void normalizeStarts(ArrayBuilder& b, mlir::MutableOperandRange starts) {
  for (mlir::OpOperand& start : starts) {
    Value value = start.get();
    if (elementOf(value).isUnsignedInteger(32)) value = b.map("minimum", value, INT32_MAX);
    start.set(b.convert(value, b.getI32Type()));
  }
}

/// `clamp` and `select` may have scalars among their operands.
void broadcastScalars(ArrayBuilder& b, Operation* op) {
  for (mlir::OpOperand& operand : op->getOpOperands())
    operand.set(
        b.broadcast(operand.get(), shapeOf(op->getResult(0)), sequence(0, rankOf(operand.get()))));
}

Values expandOne(ArrayBuilder& b, Operation* op) {
  if (op->getNumResults() > 0 && !isa<EmptyOp, hlo::WhileOp, hlo::CaseOp>(op) &&
      mlir::isMemoryEffectFree(op) &&
      llvm::all_of(op->getResults(), [](Value result) { return countOf(result) == 0; })) {
    return llvm::map_to_vector(op->getResults(), [&](Value result) -> Value {
      return b.empty(shapeOf(result), elementOf(result));
    });
  }
  const StringRef name = op->getName().getStringRef();
  if (name == "chlo.top_k") return expandTopK(b, op);
  if (name == "chlo.ragged_dot") return expandRaggedDot(b, op);
  if (name == "stablehlo.bitcast_convert") return expandBitcast(b, op);
  if (isElementwise(op)) broadcastScalars(b, op);
  if (auto slice = dyn_cast<hlo::DynamicSliceOp>(op)) normalizeStarts(b, slice.getStartsMutable());
  return llvm::TypeSwitch<Operation*, Values>(op)
      .Case([&](hlo::ConcatenateOp own) { return expandConcatenate(b, own); })
      .Case([&](hlo::PadOp own) { return expandPad(b, own); })
      .Case([&](hlo::SliceOp own) { return expandStridedSlice(b, own); })
      .Case([&](hlo::ReduceOp own) { return expandReduce(b, own); })
      .Case([&](hlo::ReduceWindowOp own) { return expandReduceWindow(b, own); })
      .Case([&](hlo::SelectAndScatterOp own) { return expandSelectAndScatter(b, own); })
      .Case([&](hlo::DotOp own) { return expandDot(b, own); })
      .Case([&](hlo::DotGeneralOp own) { return expandDotGeneral(b, own); })
      .Case([&](hlo::ConvolutionOp own) { return expandConvolution(b, own); })
      .Case([&](hlo::GatherOp own) { return expandGather(b, own); })
      .Case([&](hlo::ScatterOp own) { return expandScatter(b, own); })
      .Case([&](hlo::SortOp own) { return expandSort(b, own); })
      .Case([&](hlo::CustomCallOp own) { return expandCustomCall(b, own); })
      .Case([&](hlo::DynamicUpdateSliceOp update) {
        normalizeStarts(b, update.getStartsMutable());
        return countOf(update.getUpdate()) == 0 ? Values{update.getInput()} : Values();
      })
      .Case([&](hlo::ConstantOp constant) {
        if (!isa<mlir::DenseElementsAttr>(constant.getValue()))
          unsupported(op, "a constant whose elements are not in the file");
        return Values();
      })
      .Default([&](Operation* other) {
        const bool stays = isElementwise(other) || isView(other) ||
                           isa<hlo::IotaOp, hlo::WhileOp, hlo::CaseOp, hlo::BarrierOp,
                               hlo::ReturnOp, func::ReturnOp>(other) ||
                           llvm::isa_and_present<ProgramDialect>(other->getDialect());
        if (!stays) compiler::unsupportedOperation(other);
        return Values();
      });
}

struct Worklist : mlir::OpBuilder::Listener {
  /// Only what stands in the program's own blocks is expanded, and not the scalar functions of a
  /// reduction or a sort.
  void notifyOperationInserted(Operation* op, mlir::OpBuilder::InsertPoint /*before*/) override {
    if (isa<func::FuncOp, hlo::WhileOp, hlo::CaseOp, FragmentOp>(op->getParentOp()))
      pending.push_back(op);
  }

  std::deque<Operation*> pending;
};

}  // namespace

void expand(ModuleOp module) {
  func::FuncOp main = mainOf(module);
  narrowLongIntegers(main);
  Worklist worklist;
  main.walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (op == main) return;
    // An unsupported operation is reported first, because naming it helps more than naming its
    // unsupported type.
    if (!op->isRegistered() &&
        !llvm::is_contained({"chlo.ragged_dot", "chlo.top_k"}, op->getName().getStringRef()))
      compiler::unsupportedOperation(op);
    worklist.notifyOperationInserted(op, {});
  });
  for (Operation* op : worklist.pending) {
    for (const Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      requireSupportedType(value, op);
  }
  for (const Value argument : main.getArguments()) requireSupportedType(argument, main);

  for (; !worklist.pending.empty(); worklist.pending.pop_front()) {
    Operation* op = worklist.pending.front();
    ArrayBuilder b(op, &worklist);
    const Values values = expandOne(b, op);
    if (values.empty()) continue;
    if (ValueRange(values).getTypes() != op->getResultTypes())
      failAt(op, ErrorKind::kInput, "the types of this operation do not fit its attributes");
    replace(op, values);
  }
}

}  // namespace tpusim::program
