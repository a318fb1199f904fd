// Changes to the types and casts on the way into a matmul. All of them keep the kernel's results
// exactly, except moving the scales to the product.
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include "compiler/advice/editor.h"

namespace tpusim::compiler {
namespace {

using isa::Format;

Type elementOf(Value value) { return mlir::getElementTypeOrSelf(value); }
bool isFloat(Value value) { return llvm::isa<mlir::FloatType>(elementOf(value)); }

/// Builds the cast that `astype` would emit for a signed value.
Value convert(ImplicitLocOpBuilder& b, Value value, Type element) {
  if (elementOf(value) == element) return value;
  const Type type = withElement(value.getType(), element);
  const unsigned from = elementOf(value).getIntOrFloatBitWidth();
  const unsigned to = element.getIntOrFloatBitWidth();
  if (element.isInteger())
    return from < to ? Value(arith::ExtSIOp::create(b, type, value))
                     : arith::TruncIOp::create(b, type, value);
  if (!isFloat(value)) return arith::SIToFPOp::create(b, type, value);
  if (from == to) return convert(b, convert(b, value, b.getF32Type()), element);
  return from < to ? Value(arith::ExtFOp::create(b, type, value))
                   : arith::TruncFOp::create(b, type, value);
}

/// The types that hold every value of a narrow one, and that the chip's MXU takes.
SmallVector<Format> widerThan(Format format, const isa::Generation& chip) {
  if (isa::bitsOf(format) > 8 || format == Format::kE8m0) return {};
  SmallVector<Format> wider{Format::kBf16};
  for (const Format byte : {Format::kS8, Format::kE4m3fn}) {
    if (isa::bitsOf(format) < 8 && chip.mxu.multiply[byte] > 0 &&
        (isa::isFloat(byte) || !isa::isFloat(format)))
      wider.push_back(byte);
  }
  return wider;
}

/// The operations that an operand's elements pass through unchanged, up to the first that computes
/// with them.
struct Flow {
  SmallVector<Value> values;
  /// The casts and matmuls at which the flow ends.
  SmallVector<Operation*> ends;
};

/// Follows a value into `flow`. Returns false if it also reaches an operation that is neither a
/// rearrangement, a cast nor a matmul.
bool follow(Value value, Flow& flow) {
  flow.values.push_back(value);
  return llvm::all_of(value.getUses(), [&](mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    if (llvm::isa<tpu::SliceOp, tpu::SqueezeOp, vector::LoadOp>(user) || rearranges(user))
      return follow(user->getResult(0), flow);
    if (!llvm::is_contained(flow.ends, user)) flow.ends.push_back(user);
    return isNumericCast(user) || (llvm::isa<tpu::MatmulOp>(user) && use.getOperandNumber() < 2);
  });
}

bool roundsToBf16(Operation* end) {
  auto matmul = dyn_cast<tpu::MatmulOp>(end);
  if (!matmul) return elementOf(end->getResult(0)).isBF16();
  return !matmul.getPrecision() || matmul.getPrecision() == tpu::Precision::bf16;
}

void tryStoringAs(Editor& editor, const InputWindow& input, const Flow& flow, Format format,
                  const std::string& reason) {
  const Type element = typeOf(format, editor.function().getContext());
  const auto takesIt = [&](Operation* end) {
    return isFloat(end->getResult(0)) || (element.isInteger() && !isFloat(end->getOperand(0)));
  };
  if (!llvm::all_of(flow.ends, takesIt)) return;
  const std::string message = fmt::format("Store {} as {}, {}.", editor.nameOf(input.window),
                                          isa::numpyNameOf(format), reason);
  editor.attempt(
      {"storage", fmt::format("storage of {}", input.window), placeOf(flow.ends.front()), message},
      [&](const KernelCopy& draft) {
        draft.setOperandType(input.operand, withElement(input.array, element));
        for (const Value value : flow.values)
          draft(value).setType(withElement(value.getType(), element));
        for (Operation* end : flow.ends) {
          if (!isNumericCast(end)) continue;
          Operation* cast = draft.copyOf(end);
          ImplicitLocOpBuilder b(cast->getLoc(), cast);
          cast->replaceAllUsesWith(
              ValueRange(convert(b, cast->getOperand(0), elementOf(cast->getResult(0)))));
          cast->erase();
        }
        return true;
      });
}

/// Groups the matmuls by source line. The user changes a line, and one line may have been unrolled
/// into many matmuls.
llvm::MapVector<mlir::Attribute, SmallVector<tpu::MatmulOp>> matmulsByLine(const Editor& editor) {
  llvm::MapVector<mlir::Attribute, SmallVector<tpu::MatmulOp>> lines;
  editor.function().walk([&](tpu::MatmulOp matmul) {
    lines[mlir::StringAttr::get(matmul.getContext(), placeOf(matmul))].push_back(matmul);
  });
  return lines;
}

/// Looks through the casts that only widened a value, and returns the narrow original.
Value beforeWidening(Value value) {
  for (Operation* op = value.getDefiningOp();
       llvm::isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::SIToFPOp, arith::TruncFOp>(op);
       op = op->getOperand(0).getDefiningOp()) {
    const Value source = op->getOperand(0);
    const unsigned bits = elementOf(source).getIntOrFloatBitWidth();
    if (bits > 1 && 2 * bits <= elementOf(value).getIntOrFloatBitWidth())
      return beforeWidening(source);
    if (bits < 16) break;
  }
  return value;
}

/// Replaces one operand of each matmul by what `replace` returns for it. Returns false if `replace`
/// had nothing for any of them.
bool replaceOperands(const KernelCopy& draft, ArrayRef<tpu::MatmulOp> matmuls, unsigned side,
                     llvm::function_ref<Value(ImplicitLocOpBuilder&, Value)> replace) {
  bool has_changed = false;
  for (const tpu::MatmulOp original : matmuls) {
    tpu::MatmulOp matmul = draft.copyOf(original);
    ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
    const Value value = replace(b, matmul.getOperand(side));
    has_changed |= value != matmul.getOperand(side);
    matmul.setOperand(side, value);
  }
  return has_changed;
}

void tryCastsOfOperand(Editor& editor, ArrayRef<tpu::MatmulOp> matmuls, unsigned side) {
  tpu::MatmulOp first = matmuls.front();
  const std::string place = placeOf(first);
  const std::string subject = fmt::format("cast of operand {} at {}", side, place);
  const std::string_view operand = side == 0 ? "left" : "right";
  const Value narrow = beforeWidening(first.getOperand(side));
  const Format format = formatOf(narrow.getType(), first);
  if (narrow != first.getOperand(side)) {
    editor.attempt({"cast", subject, place,
                    fmt::format("Give this dot its {} operand as {}, without the cast.", operand,
                                isa::numpyNameOf(format))},
                   [&](const KernelCopy& draft) {
                     return replaceOperands(
                         draft, matmuls, side,
                         [](ImplicitLocOpBuilder&, Value value) { return beforeWidening(value); });
                   });
  }
  for (const Format wider : widerThan(format, editor.chip())) {
    const Type element = typeOf(wider, first.getContext());
    if (element == elementOf(first.getOperand(side)) ||
        isa::isFloat(wider) != isFloat(first.getResult()))
      continue;
    editor.attempt(
        {"cast", subject, place,
         fmt::format("Cast this dot's {} operand from {} by hand, with `.astype(jnp.{})`.", operand,
                     isa::numpyNameOf(format), isa::numpyNameOf(wider))},
        [&](const KernelCopy& draft) {
          return replaceOperands(draft, matmuls, side, [&](ImplicitLocOpBuilder& b, Value value) {
            return elementOf(beforeWidening(value)) == elementOf(narrow)
                       ? convert(b, beforeWidening(value), element)
                       : value;
          });
        });
  }
}

void tryCastingBefore(Editor& editor, scf::ForOp loop) {
  const auto isConstantInput = [&](Value ref) {
    return llvm::any_of(editor.inputs(),
                        [&](const InputWindow& input) { return input.spec.argument == ref; }) &&
           llvm::all_of(ref.getUsers(), llvm::IsaPred<vector::LoadOp>);
  };
  llvm::SetVector<Operation*> invariant;
  for (Operation& op : loop.getBody()->without_terminator()) {
    const auto isReady = [&](Value operand) {
      return loop.isDefinedOutsideOfLoop(operand) || invariant.contains(operand.getDefiningOp());
    };
    const bool can_move = llvm::isa<vector::LoadOp>(op)
                              ? isConstantInput(op.getOperand(0))
                              : mlir::isPure(&op) && op.getNumRegions() == 0;
    if (can_move && llvm::all_of(op.getOperands(), isReady)) invariant.insert(&op);
  }
  // Only the casts move, with what they are made from.
  llvm::SetVector<Operation*> moving;
  Operation* first_cast = nullptr;
  for (Operation* op : llvm::reverse(invariant)) {
    const bool is_cast = isNumericCast(op) && llvm::isa<VectorType>(op->getResultTypes()[0]);
    if (is_cast) first_cast = op;
    if (is_cast ||
        llvm::any_of(op->getUsers(), [&](Operation* user) { return moving.contains(user); }))
      moving.insert(op);
  }
  if (!first_cast) return;
  const std::string place = placeOf(first_cast);
  editor.attempt({"cast", "loop around " + place, place,
                  "Make this cast once, before the loop: its operand is the same on every trip."},
                 [&](const KernelCopy& draft) {
                   for (Operation* op : llvm::reverse(moving))
                     draft.copyOf(op)->moveBefore(draft.copyOf(loop));
                   return true;
                 });
}

/// Moves `rhs = weights * scales` behind the matmul, if the scales are the same all along its
/// depth.
bool scaleProduct(tpu::MatmulOp matmul) {
  if (matmul.getRhs().getType().getRank() != 2 || !elementOf(matmul).isF32() ||
      constantCodeOf(matmul.getAcc()) != 0U || matmul.getDimensions().getOrder()[0] != 0)
    return false;
  Value scaled = matmul.getRhs();
  while (llvm::isa_and_present<arith::ExtFOp, arith::TruncFOp>(scaled.getDefiningOp()))
    scaled = scaled.getDefiningOp()->getOperand(0);
  auto product = scaled.getDefiningOp<arith::MulFOp>();
  const int64_t depth = matmul.getDimensions().getRhsContracting()[0];
  for (unsigned side = 0; product && side < 2; ++side) {
    auto broadcast = product.getOperand(side).getDefiningOp<vector::BroadcastOp>();
    if (!broadcast) continue;
    Shape shape = shapeOf(broadcast.getSourceType());
    if (!shape.empty()) shape.insert(shape.begin(), 2 - shape.size(), 1);
    if (!shape.empty() && shape[depth] != 1) continue;

    ImplicitLocOpBuilder b(product.getLoc(), matmul);
    matmul.getRhsMutable().set(
        convert(b, beforeWidening(product.getOperand(1 - side)), elementOf(matmul.getRhs())));
    b.setInsertionPointAfter(matmul);
    Value scales = convert(b, broadcast.getSource(), b.getF32Type());
    if (!shape.empty() && depth == 1)
      scales = tpu::TransposeOp::create(b, VectorType::get({1, shape[0]}, b.getF32Type()), scales,
                                        ArrayRef<int64_t>{1, 0});
    auto result =
        arith::MulFOp::create(b, matmul, vector::BroadcastOp::create(b, matmul.getType(), scales));
    matmul.getResult().replaceAllUsesExcept(result, result);
    return true;
  }
  return false;
}

}  // namespace

void tryOtherStorage(Editor& editor) {
  for (const InputWindow& input : editor.inputs()) {
    Flow flow;
    if (isMask(input.spec.type) || !follow(input.spec.argument, flow) || flow.ends.empty())
      continue;
    const Format format = formatOf(input.spec.type, editor.function());
    if (format == Format::kF32 && llvm::all_of(flow.ends, roundsToBf16))
      tryStoringAs(editor, input, flow, Format::kBf16, "to which the kernel rounds it anyway");
    for (const Format wider : widerThan(format, editor.chip()))
      tryStoringAs(
          editor, input, flow, wider,
          fmt::format("which holds every value of its {} bits and takes less converting here",
                      isa::bitsOf(format)));
  }
}

void tryOtherCasts(Editor& editor) {
  for (const auto& [line, matmuls] : matmulsByLine(editor)) {
    for (const unsigned side : {1, 0}) tryCastsOfOperand(editor, matmuls, side);
  }
  editor.function().walk([&](scf::ForOp loop) { tryCastingBefore(editor, loop); });
}

void tryScalingProducts(Editor& editor) {
  for (const auto& [line, matmuls] : matmulsByLine(editor)) {
    Operation* source = tpu::MatmulOp(matmuls.front()).getRhs().getDefiningOp();
    while (llvm::isa_and_present<arith::ExtFOp, arith::TruncFOp>(source))
      source = source->getOperand(0).getDefiningOp();
    if (!llvm::isa_and_present<arith::MulFOp>(source)) continue;
    const std::string place = placeOf(matmuls.front());
    editor.attempt({"scale", "scales at " + place, place,
                    "Scale this dot's result, and not its right operand: the scales are the same "
                    "all along its depth. The rounding changes."},
                   [&](const KernelCopy& draft) {
                     return llvm::count_if(matmuls, [&](tpu::MatmulOp each) {
                              return scaleProduct(draft.copyOf(each));
                            }) > 0;
                   });
  }
}

}  // namespace tpusim::compiler
