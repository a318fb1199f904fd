#include "compiler/lower/operations/addressing.h"

#include "compiler/layout/requirements.h"
#include "compiler/lower/sequences/recipes.h"

namespace tpusim::compiler {
namespace {

using enum isa::Alu;

/// Such as "the index into axis 1 of in0". Users do not see the axis that counts a window's copies.
std::string indexName(const RefView& view, size_t axis) {
  auto alloc = view.root.getDefiningOp<tpu::AllocOp>();
  const int64_t shown = static_cast<int64_t>(axis) - (alloc && alloc.getCopies() ? 1 : 0);
  return fmt::format("the index into axis {} of {}", shown, view.buffer.name);
}

int64_t extentOf(const ViewAxis& axis) { return (axis.size - 1) * axis.stride + 1; }

/// Whether this axis only picks one of the pipeline's copies of a window.
bool isSlot(const RefView& view, size_t axis) { return axis == 0 && view.buffer.copies > 1; }

}  // namespace

void requireInBounds(Lowering& l, const RefView& view) {
  for (const auto [number, axis] : llvm::enumerate(view.axes)) {
    if (isSlot(view, number)) continue;
    const int64_t last = view.buffer.type.shape[number] - extentOf(axis);
    l.check(Opcode::kCheckRange, startOf(l, axis), imm(last), indexName(view, number));
  }
}

void announceLoad(Lowering& l, const RefView& view) {
  isa::Operands bounds;
  bool may_be_outside = false;
  for (const auto [number, axis] : llvm::enumerate(view.axes)) {
    const Operand start = startOf(l, axis);
    bounds.insert(bounds.end(), {start, imm(extentOf(axis))});
    const bool is_inside = start.isImmediate() && start.asSigned() >= 0 &&
                           start.asSigned() + extentOf(axis) <= view.buffer.type.shape[number];
    may_be_outside |= !is_inside && !isSlot(view, number);
  }
  if (!may_be_outside) return;
  bounds.insert(bounds.begin(), l.bufferFor(view));
  l.forkSite();
  l.emit(Opcode::kCheckLoad, bounds);
}

Operand dynamicStart(Lowering& lowering, const ViewAxis& axis) {
  Operand sum = imm(0);
  for (const auto [value, times] : axis.terms)
    sum = lowering.scalar(kAdd, sum, lowering.scalar(kMul, lowering.operand(value), imm(times)));
  if (axis.over == 1) return sum;
  lowering.check(Opcode::kCheckMultiple, sum, imm(axis.over),
                 "a reshape or bitcast needs whole rows, but the start of the slice under it");
  return recipes::divideIntegers(lowering, Kind::kScalar, kDiv, Format::kS32, sum, imm(axis.over));
}

Operand startOf(Lowering& lowering, const ViewAxis& axis) {
  return lowering.scalar(kAdd, dynamicStart(lowering, axis), imm(axis.offset));
}

Operand sizeOf(Lowering& lowering, const ViewAxis& axis) {
  return axis.dynamic_size ? lowering.operand(axis.dynamic_size) : imm(axis.size);
}

isa::Operands boxOf(Lowering& l, const RefView& view) {
  isa::Operands box{l.bufferFor(view)};
  for (const ViewAxis& axis : view.axes) box.insert(box.end(), {startOf(l, axis), sizeOf(l, axis)});
  return box;
}

isa::Operands semaphoreOperands(Lowering& l, Value semaphore, Operation* user) {
  const RefView view = viewOf(semaphore, user);
  // Without this check, the simulator still faults on one that is used and is outside its buffer.
  if (l.program().checks_bounds) requireInBounds(l, view);
  const Address address = elementAddress(l, view);
  return {address.buffer, l.scalar(kAdd, address.base, imm(address.offset))};
}

Address elementAddress(Lowering& lowering, const RefView& view) {
  Address address{lowering.bufferFor(view.root), imm(0)};
  for (const auto [axis, size] : llvm::zip(view.axes, view.buffer.type.shape)) {
    address.base = lowering.scalar(kAdd, lowering.scalar(kMul, address.base, imm(size)),
                                   dynamicStart(lowering, axis));
    address.offset = address.offset * size + axis.offset;
  }
  return address;
}

Address lineAddress(Lowering& l, RefView& view) {
  const isa::Buffer& buffer = view.buffer;
  const int packing = isa::packingOf(buffer.type.format);
  Address address{l.bufferFor(view.root), imm(0)};
  const auto advance = [&](Operand index, int64_t step, int64_t lines) {
    const Operand steps =
        l.scalar(kShiftRightSigned, index, imm(std::countr_zero(static_cast<uint64_t>(step))));
    address.base = l.scalar(kAdd, address.base, l.scalar(kMul, steps, imm(lines)));
  };
  // Adds a dynamic index along an axis on which every `step` indices advance the address by
  // `lines`.
  const auto advanceAligned = [&](size_t number, int64_t step, int64_t lines) {
    ViewAxis& axis = view.axes[number];
    if (axis.terms.empty() && axis.offset >= 0) return;
    const Operand index = l.scalar(kAdd, dynamicStart(l, axis), imm(axis.offset & -step));
    if (step > 1)
      l.check(Opcode::kCheckMultiple, index, imm(step),
              "a TPU needs aligned indices, but " + indexName(view, number));
    if (axis.offset < 0) {
      axis.offset &= step - 1;
      return advance(index, step, lines);
    }
    advance(dynamicStart(l, axis), step, lines);
  };

  const size_t untiled = view.axes.size() - buffer.tiling.axes;
  for (size_t number = 0; number < untiled; ++number)
    advanceAligned(number, 1, buffer.linesPerStep(number));
  if (buffer.tiling.axes == 1) {
    advanceAligned(untiled, int64_t{isa::TensorCore::kLanes} * packing, 1);
    return address;
  }
  advanceAligned(untiled + 1, isa::TensorCore::kLanes, buffer.linesPerTile());
  ViewAxis& rows = view.axes[untiled];
  const RowMode mode = rowModeOf(view);
  if (mode == RowMode::kLinear) {
    advanceAligned(untiled, packing, 1);
  } else if (mode == RowMode::kTiles) {
    advanceAligned(untiled, buffer.tiling.rows, buffer.linesPerTileRow());
  } else if (!rows.terms.empty() || rows.offset < 0) {
    const Operand row = startOf(l, rows);
    rows.offset = 0;
    advance(row, buffer.tiling.rows, buffer.linesPerTileRow());
    advance(l.scalar(kAnd, row, imm(buffer.tiling.rows - 1)), 1, 1);
  }
  return address;
}

}  // namespace tpusim::compiler
