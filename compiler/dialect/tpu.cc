#include "compiler/dialect/tpu.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/TypeUtilities.h>

#include "compiler/dialect/list_syntax.h"

#include "compiler/dialect/tpu_dialect.cc.inc"
#include "compiler/dialect/tpu_enums.cc.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/tpu_attrs.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/tpu_types.cc.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/tpu_ops.cc.inc"

namespace tpusim::tpu {

void TpuDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "compiler/dialect/tpu_attrs.cc.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "compiler/dialect/tpu_types.cc.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "compiler/dialect/tpu_ops.cc.inc"
      >();
  allowUnknownOperations();
}

DotDimensionsAttr MatmulOp::getDimensions() {
  if (const DotDimensionsAttr given = getDimensionNumbersAttr()) return given;
  const int64_t rows = getTransposeLhs() ? 1 : 0;
  const int64_t columns = getTransposeRhs() ? 0 : 1;
  return DotDimensionsAttr::get(getContext(), {1 - rows}, {1 - columns}, {rows}, {columns},
                                {0, rows, 1, columns}, {}, {});
}

}  // namespace tpusim::tpu
