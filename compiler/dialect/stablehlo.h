#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/ExtensibleDialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "compiler/dialect/stablehlo_dialect.h.inc"
#include "compiler/dialect/stablehlo_enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/stablehlo_attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/stablehlo_types.h.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/stablehlo_ops.h.inc"

namespace tpusim::stablehlo {

/// The elementwise functions that JAX prints as `chlo`, because StableHLO lacks them.
class ChloDialect : public mlir::ExtensibleDialect {
 public:
  explicit ChloDialect(mlir::MLIRContext* context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "chlo"; }
  void* getRegisteredInterfaceForOp(mlir::TypeID interface, mlir::OperationName name) override;
};

/// Whether `op` is one of the table's, in either dialect. `compare` has a class, and is not.
bool isElementwise(mlir::Operation* op);
/// Registers the table's operations that belong to `dialect`.
void addElementwiseOperations(mlir::ExtensibleDialect& dialect);

/// The one elementwise operation that a region applies to its two arguments, or null.
mlir::Operation* combinerOf(mlir::Region& body);

/// The axes of a dot's operand that are neither batched nor contracted.
llvm::SmallVector<int64_t> freeAxes(int64_t rank, llvm::ArrayRef<int64_t> batched,
                                    llvm::ArrayRef<int64_t> contracted);

}  // namespace tpusim::stablehlo

MLIR_DECLARE_EXPLICIT_TYPE_ID(tpusim::stablehlo::ChloDialect)
