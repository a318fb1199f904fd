#pragma once

#include "compiler/advice/advice.h"
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/import/mosaic_kernel.h"
#include "isa/generation.h"

namespace tpusim::compiler {

/// A copy of the kernel, to which a change is made. `operator()` and `copyOf` find the copy of a
/// value or an operation of the original.
class KernelCopy {
 public:
  explicit KernelCopy(ModuleOp original);

  Value operator()(Value value) const { return copies_.lookup(value); }
  template <typename Op>
  Op copyOf(Op op) const {
    return cast<Op>(copies_.lookup(op.getOperation()));
  }
  Operation* copyOf(Operation* op) const { return copies_.lookup(op); }

  ModuleOp module() const { return *module_; }
  func::FuncOp kernel() const { return kernelsOf(*module_).front(); }
  /// Sets the type of the array that the launch takes as this operand.
  void setOperandType(size_t operand, Type type) const;
  /// Gives one window another entry in `window_params`. Null removes it.
  void setWindowParameter(size_t window, StringRef name, mlir::Attribute value) const;

 private:
  mlir::IRMapping copies_;
  mlir::OwningOpRef<ModuleOp> module_;
};

/// An input that the grid's pipeline brings into VMEM, and that the kernel does not write over.
struct InputWindow {
  WindowSpec spec;
  size_t window;
  size_t operand;
  mlir::RankedTensorType array;
};

/// Describes one kernel to the functions that propose changes, and compiles the changes that they
/// make.
class Editor {
 public:
  Editor(ModuleOp module, const CompileOptions& options,
         const std::function<void(plan::Variant)>& take);

  const isa::Generation& chip() const { return chip_; }
  const MosaicKernel& kernel() const { return kernel_; }
  func::FuncOp function() const { return kernel_.function; }
  /// The input windows, the largest array first.
  ArrayRef<InputWindow> inputs() const { return inputs_; }
  bool isOutput(size_t window) const { return window >= input_windows_; }
  mlir::RankedTensorType arrayOf(size_t window) const;
  /// The kernel's first line, for a change to its call.
  std::string place() const;
  /// Such as "`w_ref`", or "input 1" where JAX has left no name.
  std::string nameOf(size_t window) const;

  /// Applies `change` to a copy of the kernel, compiles the copy into the program of `variant`, and
  /// passes that on. `change` returns false if it turns out not to apply.
  void attempt(plan::Variant variant, llvm::function_ref<bool(const KernelCopy&)> change);

 private:
  ModuleOp module_;
  const CompileOptions& options_;
  const std::function<void(plan::Variant)>& take_;
  isa::Generation chip_;
  MosaicKernel kernel_;
  size_t input_windows_;
  SmallVector<InputWindow> inputs_;
  /// How many changes of each kind have been compiled.
  std::map<std::string, int> attempts_;
};

/// Whether it only rearranges the elements of its one vector.
inline bool rearranges(Operation* op) {
  return llvm::isa<vector::ShapeCastOp, vector::BroadcastOp, vector::ExtractStridedSliceOp,
                   vector::ExtractOp, tpu::TransposeOp>(op) &&
         llvm::isa<VectorType>(op->getResultTypes()[0]);
}

/// The axis of the grid whose index an index map returns as it is, for one axis of its window.
std::optional<size_t> gridAxisOf(const WindowSpec& window, int64_t axis);

void tryOtherStorage(Editor& editor);
void tryOtherCasts(Editor& editor);
void tryScalingProducts(Editor& editor);
void tryBothCores(Editor& editor);
void tryTwoBuffers(Editor& editor);
void tryOtherBlocks(Editor& editor);
void tryOtherOrders(Editor& editor);

}  // namespace tpusim::compiler
