// The check of the section of bytecode that holds the operations.
#pragma once

#include "compiler/import/bytecode/cursor.h"

namespace tpusim::compiler::bytecode {

/// MLIR checks the indices into its tables here, so this is about counts, depth and values.
void checkOperations(Cursor section, uint64_t version);

}  // namespace tpusim::compiler::bytecode
