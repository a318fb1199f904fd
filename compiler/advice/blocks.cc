// Tries other block sizes along an axis of the grid. Every vector and buffer axis that is tied to
// the block's size changes with it, as it would if JAX traced the kernel again.
#include <fmt/ranges.h>
#include <llvm/ADT/SetVector.h>

#include "compiler/advice/editor.h"
#include "compiler/advice/tied_axes.h"

namespace tpusim::compiler {
namespace {

/// An axis of the grid along which the kernel would compute the same result with any block size.
struct FreeAxis {
  size_t number;
  /// The size of the arrays along the axis, and that of their blocks. Both are the same for all the
  /// windows that move along it.
  int64_t extent = 0;
  int64_t side = 0;
  /// A side must be a multiple of this, unless it is the whole extent.
  int64_t unit = 1;
  bool is_accumulated = true;
  SmallVector<TiedAxes::Axis> tied;

  int64_t stepsWith(int64_t other) const { return ceilDiv(extent, other); }
};

/// Whether the kernel uses a grid index only to test for the first or the last step. Any other use
/// would change its meaning with the block size.
bool asksOnlyForEnds(Value index, int64_t steps) {
  return llvm::all_of(index.getUsers(), [&](Operation* user) {
    auto compare = dyn_cast<arith::CmpIOp>(user);
    if (!compare || (compare.getPredicate() != arith::CmpIPredicate::eq &&
                     compare.getPredicate() != arith::CmpIPredicate::ne))
      return false;
    const std::optional<uint32_t> step = constantCodeOf(compare.getRhs());
    // With one step, the first could not be told from the last.
    return steps > 1 && step && (*step == 0 || *step == steps - 1);
  });
}

std::optional<FreeAxis> freeAxisOf(const Editor& editor, const TiedAxes& sides, size_t number) {
  const MosaicKernel& kernel = editor.kernel();
  if (!asksOnlyForEnds(kernel.indices[number], kernel.grid[number])) return std::nullopt;
  FreeAxis free{number};
  llvm::SetVector<TiedAxes::Axis> tied;
  llvm::DenseSet<TiedAxes::Axis> others;
  for (const auto [position, window] : llvm::enumerate(kernel.windows)) {
    const auto isReturn = llvm::IsaPred<func::ReturnOp>;
    if (window.index_map &&
        (window.elements ||
         !llvm::all_of(func::FuncOp(window.index_map).getArgument(number).getUsers(), isReturn)))
      return std::nullopt;
    for (const auto [axis, side] : llvm::enumerate(window.type.getShape())) {
      if (gridAxisOf(window, static_cast<int64_t>(axis)) != number) {
        others.insert({window.argument, axis});
        continue;
      }
      const int64_t extent = editor.arrayOf(position).getDimSize(axis);
      if (side == 1 || (free.side > 0 && (side != free.side || extent != free.extent)))
        return std::nullopt;
      std::tie(free.side, free.extent) = std::pair(side, extent);
      const size_t from_end = window.type.getRank() - axis;
      const int64_t rows = editor.chip().sublanes * 32 / bitsOf(window.type, editor.function());
      free.unit = std::max(free.unit, from_end == 1   ? isa::TensorCore::kLanes
                                      : from_end == 2 ? rows
                                                      : 1);
      free.is_accumulated &= !editor.isOutput(position);
      tied.insert_range(sides.tiedTo({window.argument, axis}));
    }
  }
  // A kernel that reduces each block to an output of its own would compute something else.
  const auto resists = [&](TiedAxes::Axis axis) {
    return sides.isFixed(axis) || others.contains(axis) ||
           (sides.isReduced(axis) && !free.is_accumulated);
  };
  if (free.side == 0 || free.stepsWith(free.side) != kernel.grid[number] ||
      llvm::any_of(tied, resists))
    return std::nullopt;
  free.tied = llvm::to_vector(tied);
  return free;
}

/// The block sizes worth trying. Larger blocks take fewer steps and are fetched less often, smaller
/// ones overlap better with compute, and sizes that divide the array need no padding.
SmallVector<int64_t> sidesToTry(const FreeAxis& axis) {
  const int64_t steps = axis.stepsWith(axis.side);
  llvm::SetVector<int64_t> sides;
  for (const int64_t count :
       {ceilDiv(steps, 2), steps, steps <= 4 ? 2 * steps : ceilDiv(steps, 4)}) {
    const int64_t side = std::min(roundUp(ceilDiv(axis.extent, count), axis.unit), axis.extent);
    if (side != axis.side && side > 1 && (!axis.is_accumulated || axis.extent % side == 0))
      sides.insert(side);
  }
  return llvm::to_vector(sides);
}

using Choice = std::pair<const FreeAxis*, int64_t>;

void resize(const KernelCopy& draft, const Editor& editor, const FreeAxis& axis, int64_t side) {
  for (const auto& [original, own] : axis.tied) {
    Value value = draft(original);
    auto type = cast<mlir::ShapedType>(value.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape[own] = side;
    value.setType(type.clone(shape));
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      constant.setValueAttr(
          cast<mlir::DenseElementsAttr>(constant.getValue()).resizeSplat(type.clone(shape)));
  }
  for (Operation* user : editor.kernel().indices[axis.number].getUsers()) {
    if (constantCodeOf(user->getOperand(1)) == 0U) continue;
    ImplicitLocOpBuilder b(user->getLoc(), draft.copyOf(user));
    draft.copyOf(user)->setOperand(1,
                                   arith::ConstantIntOp::create(b, axis.stepsWith(side) - 1, 32));
  }
}

void tryBlocks(Editor& editor, ArrayRef<Choice> choices) {
  SmallVector<int64_t> grid = editor.kernel().grid;
  std::vector<std::string> changes;
  for (const auto& [axis, side] : choices) {
    grid[axis->number] = axis->stepsWith(side);
    changes.push_back(
        fmt::format("{} in place of {} along axis {} of the grid", side, axis->side, axis->number));
  }
  const std::string message =
      fmt::format("Give the blocks a side of {}. The grid becomes ({}{}).",
                  fmt::join(changes, ", and "), fmt::join(grid, ", "), grid.size() == 1 ? "," : "");
  editor.attempt({"blocks", "blocks", editor.place(), message}, [&](const KernelCopy& draft) {
    for (const auto& [axis, side] : choices) resize(draft, editor, *axis, side);
    mlir::Builder builder(draft.module());
    draft.kernel()->setAttr("iteration_bounds", builder.getDenseI64ArrayAttr(grid));
    for (const auto [number, window] : llvm::enumerate(editor.kernel().windows)) {
      if (window.index_map)
        draft.setWindowParameter(
            number, "window_bounds",
            builder.getDenseI64ArrayAttr(
                cast<MemRefType>(draft(window.argument).getType()).getShape()));
    }
    return true;
  });
}

}  // namespace

void tryOtherBlocks(Editor& editor) {
  if (editor.kernel().dynamicAxes() > 0) return;
  const TiedAxes sides(editor.function());
  SmallVector<FreeAxis, 0> axes;
  for (size_t number = 0; number < editor.kernel().grid.size(); ++number) {
    if (std::optional<FreeAxis> axis = freeAxisOf(editor, sides, number))
      axes.push_back(std::move(*axis));
  }
  SmallVector<Choice> all_larger;
  for (const FreeAxis& axis : axes) {
    const SmallVector<int64_t> options = sidesToTry(axis);
    if (!options.empty() && options.front() > axis.side)
      all_larger.emplace_back(&axis, options.front());
  }
  if (all_larger.size() > 1) tryBlocks(editor, all_larger);
  for (const FreeAxis& axis : axes) {
    for (const int64_t side : sidesToTry(axis)) tryBlocks(editor, Choice(&axis, side));
  }
}

}  // namespace tpusim::compiler
