// A kernel function as Mosaic has it. Its arguments are the grid's indices, the scalar-prefetch
// references, a window for each input and each output, and the scratch references, in that order.
#pragma once

#include "compiler/common/mlir.h"
#include "isa/shape.h"

namespace tpusim::compiler {

/// How an input or an output reaches the kernel.
struct WindowSpec {
  mlir::BlockArgument argument;
  MemRefType type;
  /// Gives the window's position at a step of the grid. Null if it is the whole array.
  func::FuncOp index_map;
  /// Set if the index map counts elements, and not blocks.
  tpu::ElementWindowAttr elements;
  /// See `tpu::kBoxAttr` and `tpu::kOverhangsAttr`.
  mlir::DenseI64ArrayAttr box;
  bool overhangs = false;
  /// Whether its array is in the host's memory. Only a generated kernel has such a window.
  bool is_on_host = false;
  int copies = 1;
  /// Whether an output block is read back when the grid returns to it.
  bool is_revisited = false;
};

struct MosaicKernel {
  /// Throws if the attributes do not describe the arguments.
  explicit MosaicKernel(func::FuncOp function);

  func::FuncOp function;
  /// The size of each axis of the grid. Dynamic sizes are passed as the first operands of the
  /// launch.
  SmallVector<int64_t> grid;
  ArrayRef<mlir::BlockArgument> indices;
  ArrayRef<mlir::BlockArgument> prefetched;
  SmallVector<WindowSpec> windows;
  ArrayRef<mlir::BlockArgument> scratch;

  size_t dynamicAxes() const { return llvm::count_if(grid, mlir::ShapedType::isDynamic); }
};

/// The kernel of a Mosaic module: the function that no window uses as its index map.
func::FuncOp findKernel(ModuleOp mosaic);

/// Infers the operand and result types of a bare Mosaic kernel, which has no custom call to give
/// them. A window that the kernel writes is an output. An array is as large as its blocks reach,
/// unless `input_shapes` gives its shape.
mlir::FunctionType inferSignature(const MosaicKernel& kernel, ArrayRef<Shape> input_shapes);

}  // namespace tpusim::compiler
