#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "compiler/dialect/sdy_dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/sdy_attrs.h.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/sdy_ops.h.inc"
