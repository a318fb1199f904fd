// Questions about where a program's arrays are stored, and which of them share their memory.
#pragma once

#include "compiler/program/ir/ir.h"

namespace tpusim::program {

/// For each result of `op`, the operand that it updates in place, or -1.
Sizes overwritesOf(Operation* op);
/// The uses of an array and of its reshapes, not counting the reshapes themselves.
SmallVector<mlir::OpOperand*> readersOf(Value array);
/// Adds a fusion in front of `user` that makes an array with the same elements.
Value copyOf(Value array, Operation* user);

/// Whether this argument of `@main` is donated, so that the program may overwrite it.
bool isDonated(mlir::BlockArgument argument);
/// Whether this argument of `@main` is in the host's memory.
bool startsOnHost(mlir::BlockArgument argument);
/// Whether it is XLA's annotation that moves an array to the host's memory, or to the device's.
bool isPlacement(Operation* op);
/// Whether the attribute names one of the host's kinds of memory.
bool isHostMemory(mlir::Attribute kind);

}  // namespace tpusim::program
