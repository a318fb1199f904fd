// The conversions that Pallas puts around a kernel with boolean operands or results. A kernel keeps
// booleans as 32-bit integers, and so does the imported module.
#pragma once

#include "compiler/common/mlir.h"

namespace tpusim::compiler {

/// On a result of `@main`: it is true wherever the array that is returned is not zero.
constexpr llvm::StringLiteral kMaskAttr = "tpu.mask";

/// Replaces each tensor of booleans in the type by a tensor of i32.
mlir::FunctionType withMasksAsWords(mlir::FunctionType type);

/// Whether `op` only converts booleans, to i32 or to booleans again.
bool convertsMask(Operation* op);
/// Whether `op` is a constant of zeros, or a broadcast of one.
bool isZeros(Operation* op);
/// Whether `op` makes booleans of i32 by comparing them with zeros.
bool makesMask(Operation* op);

}  // namespace tpusim::compiler
