// What MLIR's reader of bytecode needs from us.
//
// It trusts its input: a damaged count makes it take all memory or write past the end of a table,
// and it builds types and constants without verifying them. Nor does it know all the codes of the
// newer MLIR inside JAX.
#pragma once

#include <mlir/IR/AsmState.h>

#include "compiler/mlir.h"

namespace tpusim::compiler::bytecode {

/// Throws, and names the byte, unless each count is backed by as many items, each index lies in its
/// table, and everything nests finitely and within tpusim's limits. It builds nothing.
void checkStructure(StringRef contents, const std::string& name);

/// Has `config` verify the builtin types and constants that it reads, and know JAX's codes.
void addBuiltinReaders(const mlir::ParserConfig& config);

/// Bytecode can leave a property null that has a default, and so that nothing checks before use.
void restoreDefaults(ModuleOp module);

}  // namespace tpusim::compiler::bytecode
