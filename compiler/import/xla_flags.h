// The flags that a TPU's compiler takes from `LIBTPU_INIT_ARGS`, and that change a kernel's
// verdict.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// The limit that `--xla_tpu_scoped_vmem_limit_kib` sets, if the flags have it.
std::optional<int64_t> scopedVmemBytesIn(StringRef flags);

/// Applies that limit to each imported kernel that sets no
/// `vmem_limit_bytes` of its own. The other flags concern the rest of XLA, and are ignored.
void applyXlaFlags(ModuleOp module, StringRef flags);

}  // namespace tpusim::compiler
