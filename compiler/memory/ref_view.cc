#include "compiler/memory/ref_view.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/memory/retype.h"

namespace tpusim::compiler {
namespace {

void moveStart(ViewAxis& axis, Value by) {
  if (const std::optional<int64_t> fixed = mlir::getConstantIntValue(by)) {
    axis.offset += *fixed;
  } else {
    axis.terms.push_back({by, axis.over});
  }
}

void describeArgument(mlir::BlockArgument argument, isa::Buffer& buffer) {
  auto kernel = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  const mlir::FunctionType signature = signatureOf(kernel);
  buffer.is_control_input =
      buffer.space == isa::Space::kSemaphore;  // The array holds their handles.
  const auto position = [&](StringRef name, ArrayRef<Type> types) {
    const auto attribute =
        kernel.getArgAttrOfType<mlir::IntegerAttr>(argument.getArgNumber(), name);
    if (!attribute) return -1;
    const size_t number = attribute.getValue().getLimitedValue();
    if (number >= types.size() || shapeOf(types[number]) != buffer.type.shape ||
        bitsOf(types[number], kernel) != isa::bitsOf(buffer.type.format)) {
      failAt(kernel, ErrorKind::kInput, "an argument does not match the kernel's tpu.signature");
    }
    buffer.type.format = formatOf(types[number], kernel);  // It knows the sign.
    return static_cast<int>(number);
  };
  buffer.in_vmem = kernel.getArgAttr(argument.getArgNumber(), tpu::kInVmemAttr) != nullptr;
  buffer.on_host = kernel.getArgAttr(argument.getArgNumber(), tpu::kOnHostAttr) != nullptr;
  buffer.input = position(tpu::kOperandAttr, signature.getInputs());
  buffer.output = position(tpu::kResultAttr, signature.getResults());
  buffer.role = buffer.input >= 0 ? isa::Role::kInput : isa::Role::kOutput;
  buffer.name =
      buffer.input >= 0 ? fmt::format("in{}", buffer.input) : fmt::format("out{}", buffer.output);
}

Access accessTo(Operation* op, Value ref, ValueRange indices, Value value,
                ArrayRef<int32_t> strides = {}) {
  Access access{viewOf(ref, op), value, /*is_store=*/value.getDefiningOp() != op};
  // A vector of lower rank than its reference lies along the last axes.
  const Shape shape = shapeOf(value.getType());
  const int missing = static_cast<int>(indices.size() - shape.size());
  for (ViewAxis& axis : access.view.axes) {
    if (axis.shown_as < 0) continue;
    moveStart(axis, indices[axis.shown_as]);
    axis.index = indices[axis.shown_as];
    axis.index_position = axis.shown_as;
    if (!strides.empty()) axis.stride = strides[axis.shown_as];
    axis.shown_as = std::max(axis.shown_as - missing, -1);
    axis.size = axis.shown_as < 0 ? 1 : shape[axis.shown_as];
    axis.dynamic_size = nullptr;
    if (axis.size == 1) axis.stride = 1;
  }
  return access;
}

template <typename Op>
Access accessToVreg(Op op, Value value) {
  if (llvm::is_contained(op.getSublaneMask(), false)) unsupported(op, "masking off sublanes");
  SmallVector<int32_t> strides(op.getIndices().size(), 1);
  strides.end()[-2] = static_cast<int32_t>(op.getSublaneStride());
  return accessTo(op, op.getBase(), op.getIndices(), value, strides);
}

template <typename Op>
Access masked(Op store, Access access) {
  if (store.getAdd()) unsupported(store, "a store that adds");
  access.mask = store.getMask();
  return access;
}

}  // namespace

std::optional<UnionMember> unionMemberOf(Operation* allocation) {
  const auto pair = allocation->getAttrOfType<mlir::DenseI32ArrayAttr>(tpu::kUnionAttr);
  return pair && pair.size() == 2 ? std::optional(UnionMember{pair[0], pair[1]}) : std::nullopt;
}

bool isAllocation(Operation* op) {
  return llvm::isa<tpu::AllocOp, tpu::SemAllocOp, tpu::SemBarrierOp, memref::AllocaOp>(op);
}

bool isView(Operation* op) {
  return llvm::isa<tpu::SliceOp, tpu::SqueezeOp, tpu::RefReshapeOp, tpu::RefBitcastOp,
                   tpu::RefPadOp, memref::MemorySpaceCastOp>(op);
}

void requireTiles(func::FuncOp kernel) {
  const auto check = [&](Value root) {
    if (!llvm::isa<MemRefType>(root.getType())) return;
    const isa::Buffer buffer = bufferOf(root);
    if (buffer.space == isa::Space::kVmem && buffer.tiling.axes == 0)
      badInput("the kernel's buffers have no tiles yet: run --tpu-tile-memory first");
  };
  llvm::for_each(kernel.getArguments(), check);
  kernel.walk([&](Operation* op) {
    if (isAllocation(op)) check(op->getResult(0));
  });
}

isa::Buffer bufferOf(Value root) {
  const auto argument = dyn_cast<mlir::BlockArgument>(root);
  Operation* owner = argument ? argument.getOwner()->getParentOp() : root.getDefiningOp();
  const auto type = dyn_cast<MemRefType>(root.getType());
  if (!type || !type.hasStaticShape()) unsupported(owner, "a buffer of dynamic size");
  isa::Buffer buffer{
      .name = "scoped", .space = spaceOf(type, owner), .type = arrayTypeOf(type, owner)};
  mlir::Attribute tiling = owner->getAttr(tpu::kTilingAttr);
  if (argument) {
    describeArgument(argument, buffer);
    tiling = cast<func::FuncOp>(owner).getArgAttr(argument.getArgNumber(), tpu::kTilingAttr);
  } else if (auto alloc = dyn_cast<tpu::AllocOp>(owner)) {
    buffer.name = alloc.getName();
    for (const isa::Role role : all<isa::Role>()) {
      if (alloc.getRole() == StringRef(isa::nameOf(role))) buffer.role = role;
    }
    if (alloc.getCopies() && type.getRank() > 0)
      buffer.copies = static_cast<int>(type.getDimSize(0));
  }
  const auto space = llvm::dyn_cast_or_null<tpu::MemorySpaceAttr>(type.getMemorySpace());
  buffer.of_scalar_subcore = buffer.space == isa::Space::kSmem && space &&
                             space.getCore() == tpu::CoreType::sc_scalar_subcore;
  buffer.regular = llvm::isa<tpu::SemaphoreType>(type.getElementType());
  if (llvm::isa<tpu::SemBarrierOp>(owner)) {
    const auto id = owner->getParentOfType<func::FuncOp>()->getAttrOfType<mlir::IntegerAttr>(
        tpu::kCollectiveIdAttr);
    buffer.name = "barrier";
    buffer.barrier = id ? static_cast<int>(id.getValue().getLimitedValue(INT32_MAX)) : 0;
  }
  if (const auto pair = llvm::dyn_cast_or_null<mlir::DenseI32ArrayAttr>(tiling);
      pair && pair.size() == 2) {
    buffer.tiling = {pair[0], pair[1]};
  }
  return buffer;
}

RefView viewOf(Value ref, Operation* user) {
  Operation* op = ref.getDefiningOp();
  if (auto slice = llvm::dyn_cast_or_null<tpu::SliceOp>(op)) {
    RefView view = viewOf(slice.getInput(), user);
    ValueRange sizes = slice.getSizes();
    for (ViewAxis& axis : view.axes) {
      if (axis.shown_as < 0) continue;
      moveStart(axis, slice.getStarts()[axis.shown_as]);
      axis.size = slice.getType().getDimSize(axis.shown_as);
      const bool dynamic = mlir::ShapedType::isDynamic(axis.size);
      axis.dynamic_size = dynamic ? sizes.front() : nullptr;
      if (dynamic) sizes = sizes.drop_front();
    }
    return view;
  }
  if (auto squeeze = llvm::dyn_cast_or_null<tpu::SqueezeOp>(op)) {
    // If several axes have size 1, the first ones are dropped, which keeps the tiled axes.
    RefView view = viewOf(squeeze.getInput(), user);
    int kept = static_cast<int>(squeeze.getType().getRank());
    for (ViewAxis& axis : llvm::reverse(view.axes)) {
      if (axis.shown_as < 0) continue;
      axis.shown_as = kept > 0 && squeeze.getType().getDimSize(kept - 1) == axis.size ? --kept : -1;
    }
    return view;
  }
  if (auto reshape = llvm::dyn_cast_or_null<tpu::RefReshapeOp>(op))
    return retyped(viewOf(reshape.getInput(), user), reshape);
  if (auto bitcast = llvm::dyn_cast_or_null<tpu::RefBitcastOp>(op))
    return retyped(viewOf(bitcast.getInput(), user), bitcast);
  if (auto pad = llvm::dyn_cast_or_null<tpu::RefPadOp>(op))
    return retyped(viewOf(pad.getInput(), user), pad);
  if (auto cast = llvm::dyn_cast_or_null<memref::MemorySpaceCastOp>(op))
    return viewOf(cast.getSource(), user);
  if (op ? !isAllocation(op) : !llvm::isa<func::FuncOp>(ref.getParentBlock()->getParentOp())) {
    if (op) unsupportedOperation(op);
    unsupported(user, "a reference that a loop carries");
  }
  RefView view{ref, bufferOf(ref)};
  for (const int64_t size : view.buffer.type.shape) {
    view.axes.push_back({.size = size, .shown_as = static_cast<int>(view.axes.size())});
  }
  return view;
}

std::optional<Access> accessOf(Operation* op) {
  return llvm::TypeSwitch<Operation*, std::optional<Access>>(op)
      .Case([](vector::LoadOp load) {
        return accessTo(load, load.getBase(), load.getIndices(), load);
      })
      .Case([](memref::LoadOp load) {
        return accessTo(load, load.getMemRef(), load.getIndices(), load);
      })
      .Case([](tpu::StridedLoadOp load) {
        return accessTo(load, load.getBase(), load.getIndices(), load, load.getStrides());
      })
      .Case([](vector::StoreOp store) {
        return accessTo(store, store.getBase(), store.getIndices(), store.getValueToStore());
      })
      .Case([](memref::StoreOp store) {
        return accessTo(store, store.getMemRef(), store.getIndices(), store.getValue());
      })
      .Case([](tpu::StridedStoreOp store) {
        return accessTo(store, store.getBase(), store.getIndices(), store.getValue(),
                        store.getStrides());
      })
      .Case([](tpu::VectorStoreOp store) {
        return masked(store, accessTo(store, store.getBase(), store.getIndices(), store.getValue(),
                                      store.getStrides()));
      })
      .Case([](tpu::LoadOp load) { return accessToVreg(load, load); })
      .Case([](tpu::StoreOp store) { return masked(store, accessToVreg(store, store.getValue())); })
      .Default(std::nullopt);
}

}  // namespace tpusim::compiler
