// Passes an operand with two of its axes swapped. The kernel then loads it that way, and whatever
// transposed it or picked single rows out of it has less to do.
#include <mlir/IR/Iterators.h>

#include "compiler/advice/editor.h"

namespace tpusim::compiler {
namespace {

/// Returns a copy of a list with one entry and the next swapped.
template <typename List>
auto swapped(List list, int64_t axis) {
  auto copy = llvm::to_vector(list);
  std::swap(copy[axis], copy[axis + 1]);
  return copy;
}

VectorType swappedType(Value vector, int64_t axis) {
  auto type = cast<VectorType>(vector.getType());
  return VectorType::get(swapped(type.getShape(), axis), type.getElementType());
}

/// Where two neighbouring axes are after a reshape that only adds or drops leading axes of 1.
std::optional<int64_t> axisAfter(vector::ShapeCastOp reshape, int64_t axis) {
  const ArrayRef<int64_t> from = reshape.getSourceVectorType().getShape().drop_front(axis);
  const ArrayRef<int64_t> to = reshape.getResultVectorType().getShape();
  if (to.size() < from.size() || to.take_back(from.size()) != from) return std::nullopt;
  return to.size() - from.size();
}

tpu::DotDimensionsAttr withSideTransposed(tpu::DotDimensionsAttr axes, int64_t side) {
  const auto flipped = [&](ArrayRef<int64_t> list, int64_t own) {
    return own == side ? 1 - list[0] : list[0];
  };
  SmallVector<int64_t> order(axes.getOrder());
  for (size_t i = 0; i < order.size(); i += 2) order[i + 1] = flipped(order[i + 1], order[i]);
  return tpu::DotDimensionsAttr::get(
      axes.getContext(), flipped(axes.getLhsContracting(), 0), flipped(axes.getRhsContracting(), 1),
      flipped(axes.getLhsFree(), 0), flipped(axes.getRhsFree(), 1), order, {}, {});
}

bool isPlainMatmul(mlir::OpOperand& use) {
  auto matmul = dyn_cast<tpu::MatmulOp>(use.getOwner());
  return matmul && use.getOperandNumber() < 2 && matmul.getLhs().getType().getRank() == 2 &&
         matmul.getRhs().getType().getRank() == 2;
}

/// Rewrites the users of `value` to use `other`, which holds the same elements with `axis` and the
/// next axis swapped.
void useSwapped(Value value, Value other, int64_t axis) {
  const ArrayRef<int64_t> shape = cast<VectorType>(value.getType()).getShape();
  const SmallVector<int64_t> swap = swapped(llvm::seq<int64_t>(std::ssize(shape)), axis);
  for (mlir::OpOperand& use : llvm::make_early_inc_range(value.getUses())) {
    Operation* user = use.getOwner();
    ImplicitLocOpBuilder b(user->getLoc(), user);
    auto reshape = dyn_cast<vector::ShapeCastOp>(user);
    const std::optional<int64_t> later = reshape               ? axisAfter(reshape, axis)
                                         : isNumericCast(user) ? std::optional(axis)
                                                               : std::nullopt;
    if (shape[axis] == 1 || shape[axis + 1] == 1) {
      use.set(reshape ? other : vector::ShapeCastOp::create(b, value.getType(), other));
    } else if (later) {
      Operation* copy = b.clone(*user);
      copy->setOperand(0, other);
      copy->getResult(0).setType(swappedType(user->getResult(0), *later));
      useSwapped(user->getResult(0), copy->getResult(0), *later);
    } else if (auto transpose = dyn_cast<tpu::TransposeOp>(user)) {
      SmallVector<int64_t> order(transpose.getPermutation());
      for (int64_t& source : order) source = swap[source];
      transpose.replaceAllUsesWith(
          llvm::is_sorted(order) ? other
                                 : tpu::TransposeOp::create(b, transpose.getType(), other, order));
    } else if (isPlainMatmul(use)) {
      auto matmul = cast<tpu::MatmulOp>(user);
      matmul.setDimensionNumbersAttr(
          withSideTransposed(matmul.getDimensions(), use.getOperandNumber()));
      use.set(other);
    } else {
      use.set(tpu::TransposeOp::create(b, value.getType(), other, swap));
    }
  }
}

/// An operation that would have less to do if the two axes were swapped. Null if there is none.
Operation* hamperedBy(Value value, int64_t axis) {
  for (mlir::OpOperand& use : value.getUses()) {
    Operation* user = use.getOwner();
    auto reshape = dyn_cast<vector::ShapeCastOp>(user);
    const std::optional<int64_t> later = reshape               ? axisAfter(reshape, axis)
                                         : isNumericCast(user) ? std::optional(axis)
                                                               : std::nullopt;
    if (Operation* found = later ? hamperedBy(user->getResult(0), *later) : nullptr) return found;
    if (auto transpose = dyn_cast<tpu::TransposeOp>(user);
        transpose && transpose.getPermutation()[axis] == axis + 1)
      return user;
    if (!isPlainMatmul(use)) continue;
    const tpu::DotDimensionsAttr axes = cast<tpu::MatmulOp>(user).getDimensions();
    if (use.getOperandNumber() == 0 ? axes.getLhsContracting()[0] == 0
                                    : axes.getRhsContracting()[0] == 1)
      return user;
  }
  return nullptr;
}

Operation* hamperedBy(const InputWindow& input, int64_t axis) {
  const ArrayRef<int64_t> block = input.spec.type.getShape();
  const auto isPlainLoad = [&](Operation* user) {
    return llvm::isa<vector::LoadOp>(user) &&
           shapeOf(user->getResultTypes()[0]).size() == block.size();
  };
  if (axis < 0 || !llvm::all_of(input.spec.argument.getUsers(), isPlainLoad)) return nullptr;
  for (Operation* load : input.spec.argument.getUsers()) {
    const Shape shape = shapeOf(load->getResultTypes()[0]);
    const bool picks_rows = axis + 3 == std::ssize(block) && shape[axis] > 1 &&
                            shape[axis + 1] == 1 && block[axis + 1] > 1;
    if (Operation* found = picks_rows ? load : hamperedBy(load->getResult(0), axis)) return found;
  }
  return nullptr;
}

void swapAxes(const KernelCopy& draft, const InputWindow& input, int64_t axis) {
  const SmallVector<int64_t> block = swapped(input.spec.type.getShape(), axis);
  draft.setOperandType(input.operand, input.array.clone(swapped(input.array.getShape(), axis)));
  draft.setWindowParameter(input.window, "window_bounds",
                           mlir::DenseI64ArrayAttr::get(input.array.getContext(), block));
  if (input.spec.index_map) {
    // Another window may share the index map.
    func::FuncOp map = draft.copyOf(input.spec.index_map).clone();
    map.front().back().setOperands(swapped(map.front().back().getOperands(), axis));
    draft.setWindowParameter(
        input.window, "transform_indices",
        mlir::FlatSymbolRefAttr::get(mlir::SymbolTable(draft.module()).insert(map)));
  }
  Value ref = draft(input.spec.argument);
  ref.setType(input.spec.type.clone(block));
  for (Operation* user : llvm::to_vector(ref.getUsers())) {
    auto load = cast<vector::LoadOp>(user);
    ImplicitLocOpBuilder b(load.getLoc(), load);
    useSwapped(
        load,
        vector::LoadOp::create(b, swappedType(load, axis), ref, swapped(load.getIndices(), axis)),
        axis);
  }
  draft.kernel().walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation* op) {
    if (op->use_empty() && (rearranges(op) || isNumericCast(op) || llvm::isa<vector::LoadOp>(op)))
      op->erase();
  });
}

}  // namespace

/// Operands with the same problem, such as the keys and the values of attention, are changed
/// together.
void tryOtherOrders(Editor& editor) {
  for (const int64_t from_end : {3, 2}) {
    SmallVector<const InputWindow*> inputs;
    std::string names;
    Operation* first = nullptr;
    for (const InputWindow& input : editor.inputs()) {
      Operation* hampered = hamperedBy(input, input.array.getRank() - from_end);
      if (!hampered) continue;
      if (!first) first = hampered;
      inputs.push_back(&input);
      names += (names.empty() ? "" : " and ") + editor.nameOf(input.window);
    }
    if (!first) continue;
    const std::string message = fmt::format(
        "Keep {} with the axes {} and {} swapped, and swap them in the BlockSpec and in the kernel "
        "too. "
        "This leaves out the cost of transposing what is stored the other way.",
        names, -from_end, 1 - from_end);
    editor.attempt({"order", fmt::format("order of axis {}", -from_end), placeOf(first), message},
                   [&](const KernelCopy& draft) {
                     for (const InputWindow* input : inputs)
                       swapAxes(draft, *input, input->array.getRank() - from_end);
                     return true;
                   });
  }
}

}  // namespace tpusim::compiler
