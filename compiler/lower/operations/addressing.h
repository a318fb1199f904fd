// From a view's indices to addresses.
#pragma once

#include "compiler/lower/lowering.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {

/// The part of an axis's start that is known only at run time, and the whole of it.
Operand dynamicStart(Lowering& lowering, const ViewAxis& axis);
Operand startOf(Lowering& lowering, const ViewAxis& axis);
Operand sizeOf(Lowering& lowering, const ViewAxis& axis);

/// The operands of a `%w`: the view's buffer, and a start and a size for each axis.
isa::Operands boxOf(Lowering& lowering, const RefView& view);
/// The buffer and the index.
isa::Operands semaphoreOperands(Lowering& lowering, Value semaphore, Operation* user);

/// Emits the checks that make it a fault for the view to leave its buffer.
void requireInBounds(Lowering& lowering, const RefView& view);
/// For a view that is about to be loaded, and so may leave its buffer: emits `check.load`, unless
/// it plainly does not.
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
