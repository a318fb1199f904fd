#pragma once

#include "compiler/legalize/policy.h"

namespace tpusim::compiler {

/// Gives a matmul operands and an accumulator of types that the MXU takes, and returns the matmul
/// or its replacement. Each operand is widened exactly, and no further than is needed.
tpu::MatmulOp withNativeTypes(tpu::MatmulOp matmul, const Policy& policy);

}  // namespace tpusim::compiler
