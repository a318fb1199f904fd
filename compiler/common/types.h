// MLIR's types, constants and operations in the terms of isa/.
#pragma once

#include <optional>

#include "compiler/common/mlir.h"
#include "isa/buffer.h"
#include "isa/instruction.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// The format of a type's elements. Signless integers count as signed. `i1` and `index` count as
/// s32, because that is how they are held. If the chip lacks the type, the error is reported at
/// `user`.
isa::Format formatOf(Type type, Operation* user);
/// The MLIR type of a format. Integers are signless.
Type typeOf(isa::Format format, mlir::MLIRContext* context);
/// The width in bits of `formatOf(type)`.
int bitsOf(Type type, Operation* user);
inline bool isMask(Type type) { return mlir::getElementTypeOrSelf(type).isInteger(1); }

/// The shape of a type. It is empty for a scalar.
Shape shapeOf(Type type);
inline isa::ArrayType arrayTypeOf(Type type, Operation* user) {
  return {formatOf(type, user), shapeOf(type)};
}
/// `type` with other elements, be it a scalar or shaped.
Type withElement(Type type, Type element);

isa::Space spaceOf(MemRefType type, Operation* user);
/// A reference in the host's memory counts as one in HBM, and only this tells them apart.
bool isOnHost(MemRefType type);
MemRefType refType(ArrayRef<int64_t> shape, Type element, tpu::MemorySpace space);

/// The code of a scalar constant, or of every element of a splat. True is 1.
std::optional<uint32_t> constantCodeOf(Value value);

/// Whether each element of the one result depends on the same element of each operand alone.
inline bool isElementwise(Operation* op) {
  return op->hasTrait<mlir::OpTrait::Elementwise>() && op->getNumResults() == 1;
}
/// Whether `op` changes the format of numbers, as against reinterpreting their bits.
bool isNumericCast(Operation* op);
/// The source and result formats of a numeric cast, with the signedness that the cast implies.
std::pair<isa::Format, isa::Format> formatsOfCast(Operation* op);
/// Why `op` exists: what a pass marked it with, or else what its kind and its place imply.
isa::Cause causeOf(Operation* op);

/// The functions of a module that are kernels.
SmallVector<func::FuncOp> kernelsOf(ModuleOp module);
mlir::FunctionType signatureOf(func::FuncOp kernel);
isa::Subcores subcoresOf(func::FuncOp kernel);
inline bool isForSparseCores(func::FuncOp kernel) { return subcoresOf(kernel).sparse_cores > 0; }
/// Whether a subcore of a SparseCore runs `op`. For a kernel itself: whether any takes part.
bool isOnSubcore(Operation* op);

}  // namespace tpusim::compiler
