// Checks the operations that tpusim can run but that real compilers may refuse.
#pragma once

#include "compiler/legalize/policy.h"

namespace tpusim::compiler {

/// Refuses `op` if every compiler on evidence does, unless compat mode is "all". Warns if only some
/// do, if JAX's own tests skip it on this chip, or if it behaves otherwise here than on a TPU.
void checkSupport(Operation* op, const Policy& policy);

}  // namespace tpusim::compiler
