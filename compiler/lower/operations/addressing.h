// Lowers the indices of a view of a buffer to addresses, with the checks of bounds and alignment.
#pragma once

#include "compiler/lower/lowering.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {

/// `dynamicStart` is the part of an axis's start that is known only at run time, and `startOf` is
/// the whole start.
Operand dynamicStart(Lowering& lowering, const ViewAxis& axis);
Operand startOf(Lowering& lowering, const ViewAxis& axis);
Operand sizeOf(Lowering& lowering, const ViewAxis& axis);

/// The operands of a box (`%w` in the instruction table): the view's buffer, and a start and a size
/// for each axis.
isa::Operands boxOf(Lowering& lowering, const RefView& view);
/// The two operands that name a semaphore: its buffer and its index.
isa::Operands semaphoreOperands(Lowering& lowering, Value semaphore, Operation* user);

/// Emits the checks that make it a fault for the view to leave its buffer.
void requireInBounds(Lowering& lowering, const RefView& view);
/// Call before loading from a view. Unless the view is certainly in bounds, this emits a
/// `check.load`, which tells the simulator which elements the load wants.
void announceLoad(Lowering& lowering, const RefView& view);

/// An address as a register plus a constant.
struct Address {
  Operand buffer;
  Operand base;
  int64_t offset = 0;
};

/// The first element of a view of SMEM or of semaphores.
Address elementAddress(Lowering& lowering, const RefView& view);

/// Splits the start of a view of VMEM into a register, counted in lines, and constant indices,
/// which it leaves in the view's offsets. Emits the checks of alignment.
Address lineAddress(Lowering& lowering, RefView& view);

}  // namespace tpusim::compiler
