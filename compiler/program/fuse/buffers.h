#pragma once

#include "compiler/program/ir/ir.h"

namespace tpusim::program {

/// For each result of `op`, the operand that it updates in place, or -1.
Sizes overwritesOf(Operation* op);
/// Whether this argument of `@main` is donated, so that the program may overwrite it.
bool isDonated(mlir::BlockArgument argument);

}  // namespace tpusim::program
