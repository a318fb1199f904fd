// The check of the two sections of bytecode that hold the attributes and types.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "compiler/import/bytecode/cursor.h"

namespace tpusim::compiler::bytecode {

/// `sizes` cuts `contents` into entries, in groups that each belong to one of `dialects`. Besides
/// damage, this refuses the builtin kinds that no kernel holds, such as sparse constants.
void checkEntries(Cursor sizes, Cursor contents, llvm::ArrayRef<llvm::StringRef> dialects);

}  // namespace tpusim::compiler::bytecode
