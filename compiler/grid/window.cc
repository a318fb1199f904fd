#include "compiler/grid/window.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"

namespace tpusim::compiler {

Window::Window(ScalarBuilder& builder, const WindowSpec& spec, Value array, const std::string& name,
               isa::Role role)
    : b_(builder), spec_(spec), array_(array), role_(role) {
  const auto whole = cast<MemRefType>(array.getType());
  if (spec.index_map ? whole.getRank() != (spec.box ? spec.box.size() : spec.type.getRank())
                     : whole.getNumElements() != spec.type.getNumElements()) {
    failAt(spec.argument.getOwner()->getParentOp(), ErrorKind::kInput,
           fmt::format("the kernel cannot see {}, a {}, through a window of {}", name,
                       textOf(whole), textOf(spec.type)));
  }
  SmallVector<int64_t> shape{spec.copies};
  llvm::append_range(shape, spec.type.getShape());
  buffer_ =
      tpu::AllocOp::create(b_, spec.type.clone(shape), name, isa::nameOf(role), /*copies=*/true);
  const MemRefType flags =
      refType({spec.copies}, b_.getType<tpu::DmaSemaphoreType>(), tpu::MemorySpace::semaphore_mem);
  semaphores_ =
      tpu::AllocOp::create(b_, flags, name + "_copied", isa::nameOf(isa::Role::kInternal));
}

void Window::shareBufferWith(const Window& other) {
  if (array_ != other.array_ || buffer_ == other.buffer_ ||
      buffer_.getType() != other.buffer_.getType())
    return;
  std::exchange(buffer_, other.buffer_).getDefiningOp()->erase();
}

SmallVector<Value> Window::positionAt(ValueRange arguments) {
  if (!spec_.index_map) return {};
  mlir::IRMapping values;
  values.map(spec_.index_map.getArguments(), arguments);
  for (Operation& op : spec_.index_map.front().without_terminator()) b_.clone(op, values);
  return llvm::map_to_vector(spec_.index_map.front().back().getOperands(),
                             [&](Value index) { return values.lookup(index); });
}

Value Window::slice(Value ref, ValueRange starts, ValueRange sizes) {
  SmallVector<int64_t> shape;
  SmallVector<Value> dynamic;
  for (const Value size : sizes) {
    const std::optional<int64_t> fixed = mlir::getConstantIntValue(size);
    const bool is_static = fixed && *fixed >= 0;
    shape.push_back(is_static ? *fixed : mlir::ShapedType::kDynamic);
    if (!is_static) dynamic.push_back(size);
  }
  return tpu::SliceOp::create(b_, cast<MemRefType>(ref.getType()).clone(shape), ref, starts,
                              dynamic);
}

SmallVector<Value> Window::numbers(ArrayRef<int64_t> sizes) {
  return llvm::map_to_vector(sizes, [&](int64_t size) { return b_.number(size); });
}

Value Window::withFirstAxisCut(Value ref, Value size) {
  const ArrayRef<int64_t> shape = spec_.type.getShape();
  SmallVector<Value> sizes = numbers(shape);
  const auto* first = llvm::find_if(shape.drop_back(), [](int64_t each) { return each > 1; });
  sizes[first - shape.begin()] = size;
  return slice(ref, SmallVector<Value>(shape.size(), b_.number(0)), sizes);
}

Value Window::pick(Value slots, Value slot) {
  const auto type = cast<MemRefType>(slots.getType());
  SmallVector<Value> starts(type.getRank(), b_.number(0));
  SmallVector<Value> sizes = numbers(type.getShape());
  starts[0] = slot;
  sizes[0] = b_.number(1);
  return tpu::SqueezeOp::create(b_, type.clone(type.getShape().drop_front()),
                                slice(slots, starts, sizes));
}

Value Window::start(ValueRange position, Value slot, bool is_outward) {
  const ArrayRef<int64_t> whole = cast<MemRefType>(array_.getType()).getShape();
  Value outer = array_;
  Value inner = view(slot);
  Value elements = b_.number(spec_.index_map ? 1 : spec_.type.getNumElements());
  if (spec_.box) {
    SmallVector<Value> sizes = numbers(spec_.box.asArrayRef());
    if (spec_.overhangs) {
      sizes[0] = b_.min(sizes[0], b_.sub(b_.number(whole[0]), position[0]));
      inner = withFirstAxisCut(inner, sizes[0]);
    }
    for (const Value size : sizes) elements = b_.mul(elements, size);
    outer = slice(outer, position.drop_back(), sizes);
  } else if (spec_.index_map) {
    SmallVector<Value> outer_starts;
    SmallVector<Value> inner_starts;
    SmallVector<Value> sizes;
    for (const auto [axis, block] : llvm::enumerate(spec_.type.getShape())) {
      const int64_t padding = spec_.elements ? spec_.elements.getLow()[axis] : 0;
      const Value first = spec_.elements ? b_.sub(position[axis], b_.number(padding))
                                         : b_.mul(position[axis], b_.number(block));
      const Value start = padding > 0 ? b_.max(first, b_.number(0)) : first;
      Value size = b_.number(block);
      if (block > 0 && (spec_.elements || whole[axis] % block != 0)) {
        // A block at the edge of the array is copied only in part. A block wholly outside the array
        // keeps a size above zero, so that its copy faults.
        const Value end = b_.min(b_.add(first, size), b_.number(whole[axis]));
        size = b_.max(b_.sub(end, start), b_.number(1));
      }
      outer_starts.push_back(start);
      inner_starts.push_back(b_.sub(start, first));
      sizes.push_back(size);
      elements = b_.mul(elements, size);
    }
    outer = slice(outer, outer_starts, sizes);
    inner = slice(inner, inner_starts, sizes);
  }
  if (is_outward) std::swap(outer, inner);
  tpu::EnqueueDmaOp::create(b_, outer, Value(), inner, pick(semaphores_, slot), Value(), Value(),
                            Value());

  const int bits = bitsOf(spec_.type, buffer_.getDefiningOp());
  if (bits >= 8) return b_.mul(elements, b_.number(bits / 8));
  return b_.createOrFold<arith::DivUIOp>(b_.add(elements, b_.number(8 / bits - 1)),
                                         b_.number(8 / bits));
}

void Window::wait(Value slot, Value bytes) {
  tpu::SemWaitOp::create(b_, pick(semaphores_, slot), bytes);
}

}  // namespace tpusim::compiler
