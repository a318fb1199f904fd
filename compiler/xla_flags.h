// The flags that a TPU's compiler takes from `LIBTPU_INIT_ARGS`, and that change a kernel's
// verdict.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// Gives each imported kernel that sets no `vmem_limit_bytes` the limit of
/// `--xla_tpu_scoped_vmem_limit_kib`. Other flags are for the rest of XLA, and are passed over.
void applyXlaFlags(ModuleOp module, StringRef flags);

}  // namespace tpusim::compiler
