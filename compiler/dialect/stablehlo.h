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

/// What JAX prints as `chlo`, because StableHLO lacks it: some elementwise functions, `top_k`, and
/// the attributes of `ragged_dot`.
class ChloDialect : public mlir::ExtensibleDialect {
 public:
  explicit ChloDialect(mlir::MLIRContext* context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "chlo"; }
  void* getRegisteredInterfaceForOp(mlir::TypeID interface, mlir::OperationName name) override;
  /// `top_k` and `ragged_dot` stay unregistered, since a dynamic operation can have no properties.
  std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef name) const override;
  /// A precision becomes StableHLO's, and the axes of a ragged dot a dictionary of lists.
  mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser, mlir::Type type) const override;
};

/// Whether `op` is in the table of elementwise operations in stablehlo_elementwise.cc. `compare`
/// has its own class, and is not in the table.
bool isElementwise(mlir::Operation* op);
/// Registers the table's operations that belong to `dialect`.
void addElementwiseOperations(mlir::ExtensibleDialect& dialect);

/// The low and the high padding of each of `rank` axes. A null attribute means no padding.
llvm::SmallVector<std::pair<int64_t, int64_t>> paddingOf(mlir::DenseIntElementsAttr pairs,
                                                         size_t rank);
/// The strides or the dilations of `rank` axes. A null attribute means 1 for each.
llvm::SmallVector<int64_t> stepsOf(mlir::DenseI64ArrayAttr steps, size_t rank);

/// The one elementwise operation that a region applies to its two arguments, or null.
mlir::Operation* combinerOf(mlir::Region& body);

/// The dimension numbers of a gather or a scatter. The *table* is the array that is indexed, and
/// the *picked* array is a gather's result or a scatter's updates.
struct LookupAxes {
  /// The axes of the picked array that correspond to axes of the table.
  llvm::ArrayRef<int64_t> window;
  /// The axes of the table that the picked array lacks, and the axes that the indices address.
  llvm::ArrayRef<int64_t> collapsed;
  llvm::ArrayRef<int64_t> indexed;
  llvm::ArrayRef<int64_t> table_batch;
  llvm::ArrayRef<int64_t> indices_batch;
  int64_t index_vector;
};
LookupAxes axesOf(GatherOp gather);
LookupAxes axesOf(ScatterOp scatter);

/// The axes of a dot's operand that are neither batched nor contracted.
llvm::SmallVector<int64_t> freeAxes(int64_t rank, llvm::ArrayRef<int64_t> batched,
                                    llvm::ArrayRef<int64_t> contracted);

}  // namespace tpusim::stablehlo

MLIR_DECLARE_EXPLICIT_TYPE_ID(tpusim::stablehlo::ChloDialect)
