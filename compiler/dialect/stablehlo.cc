#include "compiler/dialect/stablehlo.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

#include "compiler/dialect/list_syntax.h"

#include "compiler/dialect/stablehlo_dialect.cc.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/stablehlo_attrs.cc.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/stablehlo_ops.cc.inc"

namespace tpusim::stablehlo {

void StablehloDialect::initialize() {
  addAttributes<AliasAttr>();
  addOperations<CustomCallOp>();
  allowUnknownOperations();
}

}  // namespace tpusim::stablehlo
