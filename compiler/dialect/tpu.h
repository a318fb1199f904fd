// The `dialect` folder defines the MLIR dialects that JAX emits, each with only the operations that
// JAX uses: `tpu` (Mosaic's kernels), `stablehlo` and `chlo` (the program around them), and `sdy`
// (Shardy's shardings). The .td files declare the operations.
//
// This header is the `tpu` dialect. It is the one header of ours that a pass plugin may include.
#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/ControlFlowInterfaces.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "compiler/dialect/tpu_dialect.h.inc"
#include "compiler/dialect/tpu_enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/tpu_attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/tpu_types.h.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/tpu_ops.h.inc"
