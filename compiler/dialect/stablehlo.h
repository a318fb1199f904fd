#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>

#include "compiler/dialect/stablehlo_dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/stablehlo_attrs.h.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/stablehlo_ops.h.inc"
