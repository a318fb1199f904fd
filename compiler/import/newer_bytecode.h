// The MLIR inside JAX is newer than ours, and its bytecode has codes for some builtin types and
// attributes that ours writes as text.
#pragma once

#include <mlir/IR/AsmState.h>

namespace tpusim::compiler {

/// Adds readers for those codes to `config`.
void addNewerBytecodeReaders(const mlir::ParserConfig& config);

}  // namespace tpusim::compiler
