#pragma once

#include "compiler/legalize/policy.h"

namespace tpusim::compiler {

/// Returns `matmul`, or the one that replaces it, with operands and an accumulator that the MXU
/// takes. Each operand is widened, exactly and as little as will do.
tpu::MatmulOp withNativeTypes(tpu::MatmulOp matmul, const Policy& policy);

}  // namespace tpusim::compiler
