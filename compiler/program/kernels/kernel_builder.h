// Builds a Mosaic kernel in a module of its own, in the form that `tpu-import` produces.
#pragma once

#include "compiler/common/scalar_builder.h"
#include "compiler/program/ir/ir.h"

namespace tpusim::program {

/// The type in which a kernel stores an element type of the program. Integers become signless, and
/// a boolean becomes a byte.
Type storedTypeOf(Type element);

/// Its insertion point starts in the kernel's body.
class KernelBuilder : public compiler::ScalarBuilder {
 public:
  struct GridAxis {
    int64_t steps;
    /// Whether the cores of a megacore may share it.
    bool is_parallel;
  };

  /// An operand or a result of the launch.
  struct Array {
    /// The shape in which the kernel sees it.
    Sizes shape;
    Type element;
    bool is_in_vmem = false;
  };

  /// Builds the index map of a window, from the grid's indices and the references of the prefetched
  /// arrays. It returns the first element of the box along each axis, followed by the extra value
  /// that `tpu::kBoxAttr` describes.
  using IndexMap = llvm::function_ref<Values(ValueRange indices, ValueRange prefetched)>;
  struct Window {
    Array array;
    Sizes box;
    Sizes buffer;
    tpu::MemorySpace space = tpu::MemorySpace::vmem;
    bool overhangs = false;
    /// Whether the array is in the host's memory.
    bool is_on_host = false;
  };

  KernelBuilder(Location location, StringRef name, ArrayRef<GridAxis> grid);

  ValueRange indices() { return kernel_.getArguments().take_front(grid_.size()); }
  ValueRange prefetched() { return kernel_.getArguments().slice(grid_.size(), prefetches_); }

  /// Each of these adds an operand or a result, and returns its reference. They must be called in
  /// this order. `overwrites` is the number of an operand.
  Value prefetch(const Array& array);
  Value input(const Window& window, IndexMap position);
  Value inputInHbm(const Array& array);
  Value output(const Window& window, IndexMap position, int64_t overwrites = -1);
  Value outputInHbm(const Array& array, int64_t overwrites = -1);
  Value scratch(ArrayRef<int64_t> shape, Type element,
                tpu::MemorySpace space = tpu::MemorySpace::vmem);
  Value semaphores(int64_t count);

  int64_t operands() const { return std::ssize(operands_); }
  mlir::OwningOpRef<ModuleOp> finish(const isa::Generation& chip);

  /// Runs `body` for each number below `count`, with `unroll` of them in each trip.
  void repeat(int64_t count, llvm::function_ref<void(Value)> body, int64_t unroll = 1);
  /// The same for a range that only the run knows, with values that each trip passes to the next.
  Values loop(Value first, Value end, ValueRange carried,
              llvm::function_ref<Values(Value, ValueRange)> body);
  void onlyIf(Value condition, llvm::function_ref<void()> body);
  Value less(Value a, Value b) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, a, b);
  }
  Value clamp(Value value, int64_t low, int64_t high) {
    return min(max(value, number(low)), number(high));
  }

  /// Load or store a vector along the last two axes of a buffer. The start indices are i32.
  Value load(Value buffer, ValueRange starts, std::array<int64_t, 2> shape);
  void store(Value buffer, ValueRange starts, Value value);
  Value loadScalar(Value buffer, ValueRange starts);
  /// A null entry of `dynamic` leaves that size static.
  Value slice(Value reference, ValueRange starts, ArrayRef<int64_t> sizes,
              ArrayRef<Value> dynamic = {});
  Value semaphoreAt(Value semaphores, Value number);
  void startCopy(Value source, Value target, Value semaphore);
  void waitFor(Value semaphore, Value bytes) { tpu::SemWaitOp::create(*this, semaphore, bytes); }

  /// These work on vectors of two axes. `broadcast` also accepts a scalar.
  Value broadcast(Value value, ArrayRef<int64_t> shape);
  Value iota(ArrayRef<int64_t> shape, int axis);
  Value part(Value vector, int axis, int64_t start, int64_t size);
  /// Takes the elements at these indices along an axis.
  Value gather(Value vector, Value indices, int axis);

 private:
  Value addArgument(Type type) { return kernel_.front().addArgument(type, getLoc()); }
  Value addWindow(const Window& window, IndexMap position);
  Value addWholeArray(const Array& array);
  void addArray(const Array& array, SmallVector<Type>& list);
  Values asIndices(ValueRange starts);

  mlir::OwningOpRef<ModuleOp> module_;
  func::FuncOp kernel_;
  SmallVector<GridAxis> grid_;
  size_t prefetches_ = 0;
  int64_t scratches_ = 0;
  SmallVector<Type> operands_;
  SmallVector<Type> results_;
  Sizes overwrites_;
  Sizes in_vmem_;
  SmallVector<mlir::Attribute> windows_;
};

inline ArrayRef<int64_t> vectorShapeOf(Value vector) {
  return cast<mlir::VectorType>(vector.getType()).getShape();
}

}  // namespace tpusim::program
