#pragma once

namespace tpusim::compiler {

/// Makes our passes and MLIR's general ones known by their flags. Safe to call again.
void registerPasses();

}  // namespace tpusim::compiler
