// Implements `inferSignature`. The types of a launch's arrays are normally given by the custom
// call, and this recovers them from the kernel alone.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/import/mosaic_kernel.h"
#include "isa/limits.h"

namespace tpusim::compiler {
namespace {

bool isWritten(Value ref) {
  return llvm::any_of(ref.getUsers(), [&](Operation* user) {
    if (auto copy = dyn_cast<tpu::EnqueueDmaOp>(user)) return copy.getTarget() == ref;
    if (mlir::hasEffect<mlir::MemoryEffects::Write>(user, ref)) return true;
    return llvm::any_of(user->getResults(), [](Value view) {
      return llvm::isa<MemRefType>(view.getType()) && isWritten(view);
    });
  });
}

/// The index map's results at one step, by constant folding. A result that depends on data is null.
SmallVector<mlir::Attribute> evaluate(func::FuncOp index_map, const Index& step) {
  llvm::DenseMap<Value, mlir::Attribute> known;
  mlir::Builder builder(index_map.getContext());
  for (const auto [axis, index] : llvm::enumerate(step)) {
    known[index_map.getArgument(axis)] = builder.getI32IntegerAttr(static_cast<int32_t>(index));
  }
  const auto operandsOf = [&](Operation& op) {
    return llvm::map_to_vector(op.getOperands(),
                               [&](Value operand) { return known.lookup(operand); });
  };
  for (Operation& op : index_map.front().without_terminator()) {
    const auto operands = operandsOf(op);
    if (op.getNumResults() != 1 || op.getNumRegions() > 0 || llvm::is_contained(operands, nullptr))
      continue;
    // Folding may change an operation, so it gets a copy.
    const mlir::OwningOpRef<Operation*> copy = op.clone();
    SmallVector<mlir::OpFoldResult> folded;
    if (mlir::failed((*copy)->fold(operands, folded)) || folded.empty()) continue;
    const auto same = dyn_cast<Value>(folded[0]);
    const mlir::Attribute value = same ? known.lookup(same) : cast<mlir::Attribute>(folded[0]);
    known[op.getResult(0)] = value;
  }
  return operandsOf(index_map.front().back());
}

/// The smallest array that holds every block of the window.
std::optional<Shape> reachOf(const MosaicKernel& kernel, const WindowSpec& window) {
  Shape block = shapeOf(window.type);
  if (!window.index_map) return block;
  if (kernel.dynamicAxes() > 0) return std::nullopt;
  // Only the axes of the grid that the map reads can move it.
  Shape steps;
  for (const auto [axis, size] : llvm::enumerate(kernel.grid)) {
    steps.push_back(func::FuncOp(window.index_map).getArgument(axis).use_empty() ? 1 : size);
  }
  double count = 1;
  for (const int64_t size : steps) count *= static_cast<double>(size);
  if (count > limits::kInferredSteps) return std::nullopt;
  Shape reach(block.size(), 0);
  bool known = true;
  forEachIndex(steps, [&](const Index& step) {
    if (!known) return;
    for (const auto [axis, result] : llvm::enumerate(evaluate(window.index_map, step))) {
      const auto position = llvm::dyn_cast_or_null<mlir::IntegerAttr>(result);
      known = known && position;
      if (!known) return;
      const int64_t start = window.elements ? position.getInt() - window.elements.getLow()[axis]
                                            : position.getInt() * block[axis];
      reach[axis] = std::max(reach[axis], start + block[axis]);
    }
  });
  return known ? std::optional(reach) : std::nullopt;
}

}  // namespace

mlir::FunctionType inferSignature(const MosaicKernel& kernel, ArrayRef<Shape> input_shapes) {
  mlir::Builder builder(kernel.function->getContext());
  const auto tensor = [](const Shape& shape, Type element) -> Type {
    return mlir::RankedTensorType::get({shape.data(), shape.size()}, element);
  };
  SmallVector<Type> inputs(kernel.dynamicAxes(), tensor({}, builder.getI32Type()));
  for (const Value ref : kernel.prefetched) {
    inputs.push_back(tensor(shapeOf(ref.getType()), mlir::getElementTypeOrSelf(ref)));
  }
  // Outputs come last, and a kernel may also write to an input.
  size_t first_output = kernel.windows.size();
  while (first_output > 0 && isWritten(kernel.windows[first_output - 1].argument)) --first_output;
  if (!input_shapes.empty()) {
    first_output = std::clamp(input_shapes.size() - std::min(input_shapes.size(), inputs.size()),
                              first_output, kernel.windows.size());
  }

  SmallVector<Type> outputs;
  for (const auto [i, window] : llvm::enumerate(kernel.windows)) {
    const bool is_input = i < first_output;
    const bool given = is_input && window.index_map && inputs.size() < input_shapes.size() &&
                       std::ssize(input_shapes[inputs.size()]) == window.type.getRank();
    const std::optional<Shape> shape =
        given ? input_shapes[inputs.size()] : reachOf(kernel, window);
    if (!shape) {
      failAt(kernel.function, ErrorKind::kInput,
             fmt::format("bare Mosaic does not say how large {} {} is, and its blocks depend on "
                         "data or are too many.",
                         is_input ? "input" : "output", is_input ? inputs.size() : outputs.size()),
             fmt::format("Save the kernel with lower().as_text() instead{}.",
                         is_input ? ", or give the inputs" : ""));
    }
    (is_input ? inputs : outputs).push_back(tensor(*shape, window.type.getElementType()));
  }
  return builder.getFunctionType(inputs, outputs);
}

}  // namespace tpusim::compiler
