#include "compiler/mx/vector_view.h"

#include "compiler/common/types.h"
#include "compiler/layout/slices.h"

namespace tpusim::compiler {
namespace {

constexpr int64_t kRepeats = VectorView::kRepeats;

/// `sources[axis]` is the axis of `input` that each axis of the present source walks.
VectorView renamed(const VectorView& from, Value input, Index origin, const Shape& sources) {
  VectorView to{input, std::move(origin), from.shape, from.walks};
  for (const auto [source, start] : llvm::zip(sources, from.start)) {
    if (source != kRepeats) to.start[source] += start;
  }
  for (int64_t& walk : to.walks) walk = walk == kRepeats ? kRepeats : sources[walk];
  return to;
}

Shape stridesOf(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Steps back through a reshape. Each axis of the view must match an axis of the input that has the
/// same stride, and must stay inside it.
std::optional<VectorView> beforeReshape(const VectorView& from, Value input) {
  const Shape after = shapeOf(from.source.getType());
  const Shape before = shapeOf(input.getType());
  const Shape strides = stridesOf(before);
  VectorView to{input, unflatten(flatten(from.start, after), before), from.shape, from.walks};
  for (const auto [walk, size] : llvm::zip(to.walks, to.shape)) {
    if (walk == kRepeats) continue;
    // Axes of size 1 share the stride of the axis before them, which is found first.
    walk = llvm::find(strides, stridesOf(after)[walk]) - strides.begin();
    if (walk == std::ssize(before) || to.start[walk] + size > before[walk]) return std::nullopt;
  }
  return to;
}

std::optional<VectorView> beforeJoin(const VectorView& from, tpu::ConcatenateOp join) {
  const size_t axis = join.getDimension();
  VectorView to = from;
  for (const Value part : join.getSources()) {
    const int64_t size = shapeOf(part.getType())[axis];
    if (to.start[axis] >= 0 && to.start[axis] + from.extent()[axis] <= size) return to.in(part);
    to.start[axis] -= size;
  }
  return std::nullopt;
}

/// `budget` bounds the search, which could otherwise visit a shared operand again and again.
bool isConstant(const VectorView& view, int64_t axis, int& budget) {
  const VectorView origin = view.earliest();
  if (origin.walks[axis] == kRepeats || constantCodeOf(origin.source)) return true;
  Operation* op = origin.source.getDefiningOp();
  if (!op || --budget < 0) return false;
  const auto operandIsConstant = [&](Value operand) {
    return !llvm::isa<VectorType>(operand.getType()) ||
           isConstant(origin.in(operand), axis, budget);
  };
  const bool keeps_places =
      isElementwise(op) || (llvm::isa<tpu::BitcastOp>(op) && shapeOf(op->getOperand(0).getType()) ==
                                                                 shapeOf(op->getResultTypes()[0]));
  if (keeps_places) return llvm::all_of(op->getOperands(), operandIsConstant);
  return llvm::isa<vector::BroadcastOp>(op);  // Of a scalar, or `earliest` would have gone on.
}

}  // namespace

VectorView VectorView::whole(Value vector) {
  const Shape shape = shapeOf(vector.getType());
  VectorView all{vector, Index(shape.size(), 0), shape};
  for (const auto [axis, size] : llvm::enumerate(shape))
    all.walks.push_back(size == 1 ? kRepeats : static_cast<int64_t>(axis));
  return all;
}

std::optional<VectorView> VectorView::earlier() const {
  Operation* op = source.getDefiningOp();
  if (!op || op->getNumOperands() == 0 || shapeOf(op->getOperand(0).getType()).empty())
    return std::nullopt;
  const Value input = op->getOperand(0);
  const Shape before = shapeOf(input.getType());
  const Index origin(before.size(), 0);
  // Slices and broadcasts pair their axes from the last.
  Shape trailing(start.size());
  std::iota(trailing.begin(), trailing.end(), std::ssize(before) - std::ssize(start));

  if (llvm::isa<vector::ExtractOp, vector::ExtractStridedSliceOp>(op) && op->getNumOperands() == 1)
    return renamed(*this, input, sliceOf(op).start, trailing);
  if (llvm::isa<vector::BroadcastOp>(op)) {
    for (int64_t& axis : trailing) axis = axis < 0 || before[axis] == 1 ? kRepeats : axis;
    return renamed(*this, input, origin, trailing);
  }
  if (auto transpose = dyn_cast<tpu::TransposeOp>(op)) {
    const ArrayRef<int64_t> axes = transpose.getPermutation();
    return renamed(*this, input, origin, Shape(axes.begin(), axes.end()));
  }
  if (llvm::isa<vector::ShapeCastOp>(op)) return beforeReshape(*this, input);
  if (auto join = dyn_cast<tpu::ConcatenateOp>(op)) return beforeJoin(*this, join);
  return std::nullopt;
}

VectorView VectorView::earliest() const {
  VectorView view = *this;
  while (std::optional<VectorView> next = view.earlier()) view = std::move(*next);
  return view;
}

bool VectorView::isConstantAlong(int64_t axis) const {
  int budget = 256;
  return isConstant(*this, axis, budget);
}

Shape VectorView::extent() const {
  Shape sizes(start.size(), 1);
  for (const auto [walk, size] : llvm::zip(walks, shape)) {
    if (walk != kRepeats) sizes[walk] = size;
  }
  return sizes;
}

Value VectorView::build(ImplicitLocOpBuilder& b) const {
  const auto typeOfShape = [&](const Shape& sizes) {
    return VectorType::get(ArrayRef(sizes.data(), sizes.size()),
                           mlir::getElementTypeOrSelf(source));
  };
  const Shape sizes = extent();
  Value value = source;
  if (value.getType() != typeOfShape(sizes)) {
    value = vector::ExtractStridedSliceOp::create(b, value, llvm::to_vector(start),
                                                  llvm::to_vector(sizes),
                                                  SmallVector<int64_t>(sizes.size(), 1));
  }

  // The axes that are walked trade places until they are in the order of the walks.
  const auto walked = llvm::filter_to_vector(walks, [](int64_t walk) { return walk != kRepeats; });
  if (!llvm::is_sorted(walked)) {
    auto permutation = llvm::to_vector(llvm::seq(std::ssize(sizes)));
    Shape permuted = sizes;
    for (size_t axis = 0, next = 0; axis < sizes.size(); ++axis) {
      if (llvm::is_contained(walked, axis)) permutation[axis] = walked[next++];
      permuted[axis] = sizes[permutation[axis]];
    }
    value = tpu::TransposeOp::create(b, typeOfShape(permuted), value, permutation);
  }

  Shape unrepeated = shape;
  for (const auto [walk, size] : llvm::zip(walks, unrepeated)) size = walk == kRepeats ? 1 : size;
  if (value.getType() != typeOfShape(unrepeated))
    value = vector::ShapeCastOp::create(b, typeOfShape(unrepeated), value);
  return unrepeated == shape ? value : vector::BroadcastOp::create(b, typeOfShape(shape), value);
}

}  // namespace tpusim::compiler
