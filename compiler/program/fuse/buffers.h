#pragma once

#include "compiler/program/ir/ir.h"

namespace tpusim::program {

/// For each result of `op`, the operand that it updates in place, or -1.
Sizes overwritesOf(Operation* op);
/// Whether the caller has given up this argument of `@main`.
bool isDonated(mlir::BlockArgument argument);

}  // namespace tpusim::program
