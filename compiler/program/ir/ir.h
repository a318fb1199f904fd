// The dialects of a whole program, and small questions about its operations. The build precompiles
// this header.
#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallVectorExtras.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/mlir.h"
#include "compiler/dialect/sdy.h"
#include "compiler/dialect/stablehlo.h"
#include "isa/generation.h"

#include "compiler/program/program_dialect.h.inc"
#include "compiler/program/program_enums.h.inc"

#define GET_OP_CLASSES
#include "compiler/program/program_ops.h.inc"

namespace tpusim::program {

// NOLINTBEGIN(misc-unused-*)
namespace arith = mlir::arith;
namespace func = mlir::func;
namespace hlo = stablehlo;
namespace scf = mlir::scf;
namespace vector = mlir::vector;

using compiler::failAt;
using compiler::unsupported;
using llvm::ArrayRef;
using llvm::cast;
using llvm::DenseMap;
using llvm::dyn_cast;
using llvm::isa;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::Block;
using mlir::Location;
using mlir::ModuleOp;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;
// NOLINTEND(misc-unused-*)

using Sizes = SmallVector<int64_t>;
using Values = SmallVector<Value>;

constexpr int64_t kLanes = isa::TensorCore::kLanes;

/// Throws unless the module has a `@main` of one block.
func::FuncOp mainOf(ModuleOp module);
/// The blocks of `@main`, of its loops, of its branches and of its fragments. Inner blocks come
/// before the block that contains them.
SmallVector<Block*> programBlocksOf(ModuleOp module);

inline ArrayRef<int64_t> shapeOf(Value array) {
  return cast<RankedTensorType>(array.getType()).getShape();
}
inline int64_t rankOf(Value array) { return std::ssize(shapeOf(array)); }
inline int64_t countOf(ArrayRef<int64_t> shape) { return mlir::ShapedType::getNumElements(shape); }
inline int64_t countOf(Value array) { return countOf(shapeOf(array)); }
inline Type elementOf(Value array) { return mlir::getElementTypeOrSelf(array); }
/// The bits of an element in memory, where a boolean takes a byte.
int storedBitsOf(Type element);
inline int64_t bytesOf(Value array) {
  return ceilDiv(countOf(array) * storedBitsOf(elementOf(array)), 8);
}

/// The entries of `list` at these positions.
Sizes pick(ArrayRef<int64_t> list, ArrayRef<int64_t> positions);
Sizes joined(std::initializer_list<ArrayRef<int64_t>> lists);
inline Sizes sequence(int64_t first, int64_t end) { return llvm::to_vector(llvm::seq(first, end)); }
/// The strides of a row-major array.
Sizes stridesOf(ArrayRef<int64_t> shape);

/// The name of an operation without its dialect, such as "add".
inline StringRef nameOf(Operation* op) { return op->getName().stripDialect(); }
/// Whether `op` is elementwise. Unlike `stablehlo::isElementwise`, this includes comparisons and
/// `reduce_precision`.
bool isElementwise(Operation* op);
/// Whether each element of the result is one of the first operand's, found by its index alone.
bool isView(Operation* op);
/// Whether it makes an array from nothing, at no cost: an iota, a splat, or an empty array.
bool isGenerator(Operation* op);
bool isPallasCall(Operation* op);
/// If the array is a constant whose elements are all equal, that value. Otherwise null.
mlir::TypedAttr splatOf(Value array);
std::optional<int64_t> integerOf(Value array);
/// Looks through reshapes, and returns the array whose memory `value` uses.
Value storageOf(Value value);

/// Gives the operations that use `op` these values instead, and erases it.
void replace(Operation* op, ValueRange values);

}  // namespace tpusim::program
