// The pass `program-simplify`. It folds index arithmetic and needless views, moves loop invariants
// out of loops, and counts the iterations of loops.
#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>

#include "compiler/program/ir/array_builder.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/steps.h"

namespace tpusim::program {
namespace {

using hlo::Direction;

bool holds(Direction direction, int64_t a, int64_t b) {
  const bool by_direction[] = {a == b, a != b, a >= b, a > b, a <= b, a < b};
  return by_direction[static_cast<size_t>(direction)];
}

/// Folds integer arithmetic on constants, which makes the slices of an unrolled loop static.
Value foldIntegers(ArrayBuilder& b, Operation* op) {
  const Value result = op->getResult(0);
  const StringRef name = nameOf(op);
  if (const std::optional<int64_t> condition = integerOf(op->getOperand(0));
      condition && name == "select")
    return op->getOperand(*condition != 0 ? 1 : 2);
  Sizes in;
  for (const Value operand : op->getOperands()) {
    const std::optional<int64_t> value = integerOf(operand);
    if (!value) return nullptr;
    in.push_back(*value);
  }
  if (auto compare = dyn_cast<hlo::CompareOp>(op))
    return b.splatLike(holds(compare.getComparisonDirection(), in[0], in[1]) ? 1 : 0, result);
  if (!elementOf(result).isInteger(32)) return nullptr;
  const std::optional<int64_t> value =
      llvm::StringSwitch<std::optional<int64_t>>(name)
          .Case("convert", in.front())
          .Case("add", in.front() + in.back())
          .Case("subtract", in.front() - in.back())
          .Case("multiply", static_cast<uint32_t>(in.front()) * static_cast<uint32_t>(in.back()))
          .Case("maximum", std::max(in.front(), in.back()))
          .Case("minimum", std::min(in.front(), in.back()))
          .Default(std::nullopt);
  return value ? b.splatLike(static_cast<double>(*value), result) : nullptr;
}

/// Whether the axes of more than one element keep their order.
bool keepsOrder(ArrayRef<int64_t> places, ArrayRef<int64_t> sizes) {
  Sizes moved;
  for (const auto [place, size] : llvm::zip(places, sizes)) {
    if (size > 1) moved.push_back(place);
  }
  return llvm::is_sorted(moved);
}

Value foldView(ArrayBuilder& b, Operation* op) {
  const Value input = op->getOperand(0);
  const Value result = op->getResult(0);
  if (const mlir::TypedAttr value = splatOf(input)) return b.splat(value, shapeOf(result));
  return llvm::TypeSwitch<Operation*, Value>(op)
      .Case([&](hlo::ReshapeOp) -> Value {
        if (storageOf(input) == input && input.getType() != result.getType()) return nullptr;
        return b.reshape(storageOf(input), shapeOf(result));
      })
      .Case([&](hlo::BroadcastInDimOp broadcast) -> Value {
        if (countOf(input) != countOf(result) ||
            !keepsOrder(broadcast.getBroadcastDimensions(), shapeOf(input)))
          return nullptr;
        return b.reshape(storageOf(input), shapeOf(result));
      })
      .Case([&](hlo::TransposeOp transpose) -> Value {
        if (auto inner = input.getDefiningOp<hlo::TransposeOp>())
          return b.transpose(inner.getInput(),
                             pick(inner.getPermutation(), transpose.getPermutation()));
        if (!keepsOrder(transpose.getPermutation(), shapeOf(result))) return nullptr;
        return b.reshape(storageOf(input), shapeOf(result));
      })
      .Case<hlo::SliceOp, hlo::DynamicSliceOp>(
          [&](Operation*) { return input.getType() == result.getType() ? input : nullptr; })
      .Default(Value());
}

/// A simpler value for the result of `op`, or null.
Value fold(Operation* op) {
  ArrayBuilder b(op);
  if (isView(op)) return foldView(b, op);
  if (auto update = dyn_cast<hlo::DynamicUpdateSliceOp>(op))
    return update.getUpdate().getType() == update.getType() ? update.getUpdate() : nullptr;
  if (!isElementwise(op)) return nullptr;
  if (nameOf(op).ends_with("convert") && op->getOperandTypes() == op->getResultTypes())
    return op->getOperand(0);
  // A cast of the assembled result of a ragged dot moves in front of the assembly, where it can
  // fuse with the dot.
  if (auto put = op->getOperand(0).getDefiningOp<PutSlabsOp>();
      put && put->hasOneUse() && nameOf(op) == "convert")
    return PutSlabsOp::create(b, op->getResultTypes()[0],
                              b.convert(put.getSlabs(), elementOf(op->getResult(0))),
                              put.getStarts());
  return foldIntegers(b, op);
}

/// JAX makes a scan's unchanging operands loop-carried. This reads them from outside the loop
/// instead, so that it is evident that they are not written, and so that constants among them can
/// be fused.
void dropInvariants(hlo::WhileOp loop) {
  Block& body = loop.getBody().front();
  llvm::BitVector is_invariant(loop.getNumOperands());
  Values kept;
  for (const auto [i, init] : llvm::enumerate(loop.getInputs())) {
    is_invariant[i] = body.back().getOperand(i) == body.getArgument(i);
    if (!is_invariant[i]) {
      kept.push_back(init);
      continue;
    }
    for (Value copy : {Value(loop.getCond().getArgument(i)), Value(body.getArgument(i)),
                       Value(loop.getResult(i))})
      copy.replaceAllUsesWith(init);
  }
  if (is_invariant.none()) return;
  body.back().eraseOperands(is_invariant);
  ArrayBuilder b(loop);
  auto smaller = hlo::WhileOp::create(b, ValueRange(kept).getTypes(), kept);
  for (const auto [to, from] : llvm::zip(smaller->getRegions(), loop->getRegions())) {
    from.front().eraseArguments(is_invariant);
    to.takeBody(from);
  }
  for (size_t next = 0; mlir::OpResult result : loop.getResults()) {
    if (!is_invariant[result.getResultNumber()])
      result.replaceAllUsesWith(smaller.getResult(next++));
  }
  loop.erase();
}

/// The number of iterations of a loop that counts from one constant up to another.
std::optional<int64_t> tripsOf(hlo::WhileOp loop) {
  Block& condition = loop.getCond().front();
  auto compare = condition.back().getOperand(0).getDefiningOp<hlo::CompareOp>();
  const auto counter = compare ? dyn_cast<mlir::BlockArgument>(compare.getLhs()) : nullptr;
  if (!counter || counter.getOwner() != &condition ||
      compare.getComparisonDirection() != Direction::LT ||
      !llvm::all_of(condition, [](Operation& op) { return mlir::isMemoryEffectFree(&op); }))
    return std::nullopt;
  const unsigned i = counter.getArgNumber();
  Operation* next = loop.getBody().front().back().getOperand(i).getDefiningOp();
  if (!next || nameOf(next) != "add" || next->getOperand(0) != loop.getBody().getArgument(i) ||
      integerOf(next->getOperand(1)) != 1)
    return std::nullopt;
  const std::optional<int64_t> first = integerOf(loop.getOperand(i));
  const std::optional<int64_t> end = integerOf(compare.getRhs());
  if (!first || !end) return std::nullopt;
  return std::max<int64_t>(*end - *first, 0);
}

void countTrips(hlo::WhileOp loop) {
  const std::optional<int64_t> trips = tripsOf(loop);
  if (!trips) return;
  Operation* decision = &loop.getCond().front().back();
  ArrayBuilder b(decision);
  loop->setAttr(kTripsAttr, b.getI64IntegerAttr(*trips));
  decision->eraseOperand(0);
}

void eraseDeadCode(Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    for (mlir::Region& region : op.getRegions()) llvm::for_each(region, eraseDeadCode);
  }
}

}  // namespace

void simplify(ModuleOp module) {
  func::FuncOp main = mainOf(module);
  main.walk(dropInvariants);
  main.walk([](Operation* op) {
    if (const Value simpler = fold(op)) replace(op, simpler);
  });
  main.walk([](hlo::WhileOp loop) {
    if (!loop->hasAttr(kTripsAttr)) countTrips(loop);
  });
  mlir::IRRewriter rewriter(module.getContext());
  mlir::DominanceInfo dominance(main);
  mlir::eliminateCommonSubExpressions(rewriter, dominance, main);
  eraseDeadCode(main.front());
}

}  // namespace tpusim::program
