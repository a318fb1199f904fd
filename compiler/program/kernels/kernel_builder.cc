#include "compiler/program/kernels/kernel_builder.h"

#include "compiler/common/types.h"
#include "compiler/import/shorthands.h"

namespace tpusim::program {

using compiler::refType;
using mlir::MemRefType;
using mlir::VectorType;

Type storedTypeOf(Type element) {
  return element.isInteger() ? mlir::IntegerType::get(element.getContext(), storedBitsOf(element))
                             : element;
}

KernelBuilder::KernelBuilder(Location location, StringRef name, ArrayRef<GridAxis> grid)
    : ScalarBuilder(location, location.getContext()),
      module_(ModuleOp::create(location)),
      grid_(grid) {
  setInsertionPointToEnd(module_->getBody());
  kernel_ = func::FuncOp::create(*this, "kernel", getFunctionType({}, {}));
  kernel_->setAttr(tpu::kNameAttr, getStringAttr(name));
  setInsertionPointToEnd(kernel_.addEntryBlock());
  for (size_t axis = 0; axis < grid.size(); ++axis) addArgument(getI32Type());
}

void KernelBuilder::addArray(const Array& array, SmallVector<Type>& list) {
  if (array.is_in_vmem) in_vmem_.push_back(std::ssize(operands_) + std::ssize(results_));
  list.push_back(RankedTensorType::get(array.shape, storedTypeOf(array.element)));
}

Value KernelBuilder::addWindow(const Window& window, IndexMap position) {
  const InsertionGuard guard(*this);
  setInsertionPointToEnd(module_->getBody());
  const ValueRange leading = kernel_.getArguments().take_front(grid_.size() + prefetches_);
  auto map = func::FuncOp::create(
      *this, fmt::format("window{}", windows_.size()),
      getFunctionType(leading.getTypes(), SmallVector<Type>(window.box.size() + 1, getI32Type())));
  setInsertionPointToEnd(map.addEntryBlock());
  func::ReturnOp::create(*this, position(map.getArguments().take_front(grid_.size()),
                                         map.getArguments().drop_front(grid_.size())));
  mlir::NamedAttrList parameters;
  parameters.set("transform_indices", mlir::SymbolRefAttr::get(map));
  parameters.set(tpu::kBoxAttr, getDenseI64ArrayAttr(window.box));
  if (window.is_on_host) parameters.set(tpu::kOnHostAttr, getUnitAttr());
  if (window.overhangs) parameters.set(tpu::kOverhangsAttr, getUnitAttr());
  windows_.push_back(parameters.getDictionary(getContext()));
  return addArgument(refType(window.buffer, storedTypeOf(window.array.element), window.space));
}

Value KernelBuilder::addWholeArray(const Array& array) {
  windows_.push_back(getDictionaryAttr({}));
  return addArgument(refType(array.shape, storedTypeOf(array.element), tpu::MemorySpace::hbm));
}

Value KernelBuilder::prefetch(const Array& array) {
  addArray(array, operands_);
  ++prefetches_;
  return addArgument(refType(array.shape, storedTypeOf(array.element), tpu::MemorySpace::smem));
}

Value KernelBuilder::input(const Window& window, IndexMap position) {
  addArray(window.array, operands_);
  return addWindow(window, position);
}

Value KernelBuilder::inputInHbm(const Array& array) {
  addArray(array, operands_);
  return addWholeArray(array);
}

Value KernelBuilder::output(const Window& window, IndexMap position, int64_t overwrites) {
  addArray(window.array, results_);
  overwrites_.push_back(overwrites);
  return addWindow(window, position);
}

Value KernelBuilder::outputInHbm(const Array& array, int64_t overwrites) {
  addArray(array, results_);
  overwrites_.push_back(overwrites);
  return addWholeArray(array);
}

Value KernelBuilder::scratch(ArrayRef<int64_t> shape, Type element, tpu::MemorySpace space) {
  ++scratches_;
  return addArgument(refType(shape, element, space));
}

Value KernelBuilder::semaphores(int64_t count) {
  return scratch(count, getType<tpu::DmaSemaphoreType>(), tpu::MemorySpace::semaphore_mem);
}

mlir::OwningOpRef<ModuleOp> KernelBuilder::finish(const isa::Generation& chip) {
  func::ReturnOp::create(*this);
  const mlir::FunctionType signature = getFunctionType(operands_, results_);
  kernel_.setType(getFunctionType(kernel_.front().getArgumentTypes(), {}));
  const auto semantics = llvm::map_to_vector(grid_, [&](GridAxis axis) -> mlir::Attribute {
    using enum tpu::DimensionSemantics;
    return getAttr<tpu::DimensionSemanticsAttr>(axis.is_parallel && chip.megacore ? parallel
                                                                                  : arbitrary);
  });
  const std::pair<StringRef, mlir::Attribute> attributes[] = {
      {"iteration_bounds",
       getDenseI64ArrayAttr(llvm::map_to_vector(grid_, [](GridAxis axis) { return axis.steps; }))},
      {"scalar_prefetch", getI64IntegerAttr(static_cast<int64_t>(prefetches_))},
      {"scratch_operands", getI64IntegerAttr(scratches_)},
      {"window_params", getArrayAttr(windows_)},
      {tpu::kSemanticsAttr, getArrayAttr(semantics)},
      {tpu::kSignatureAttr, mlir::TypeAttr::get(signature)},
      {tpu::kAliasesAttr, getDenseI64ArrayAttr(overwrites_)},
      {tpu::kInVmemAttr, getDenseI64ArrayAttr(in_vmem_)},
      {tpu::kVmemLimitAttr, getI64IntegerAttr(chip.memory.vmem_bytes)},
      {tpu::kGeneratedAttr, getUnitAttr()},
      {tpu::kSkipBarrierAttr, getUnitAttr()},
      {tpu::kHbmPlannedAttr, getUnitAttr()},
      {tpu::kNoBoundsChecksAttr, getUnitAttr()}};
  for (const auto& [name, value] : attributes) kernel_->setAttr(name, value);

  setInsertionPointToStart(module_->getBody());
  auto main = func::FuncOp::create(*this, "main", signature);
  setInsertionPointToEnd(main.addEntryBlock());
  func::ReturnOp::create(
      *this,
      tpu::LaunchOp::create(*this, results_, kernel_.getName(), main.getArguments()).getResults());
  compiler::expandShorthands(*module_);
  return std::move(module_);
}

Values KernelBuilder::loop(Value first, Value end, ValueRange carried,
                           llvm::function_ref<Values(Value, ValueRange)> body) {
  auto loop = scf::ForOp::create(*this, first, end, number(1), carried);
  const InsertionGuard guard(*this);
  loop.getBody()->clear();  // It comes with a terminator if it carries nothing.
  setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(*this, body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

void KernelBuilder::repeat(int64_t count, llvm::function_ref<void(Value)> body, int64_t unroll) {
  const auto trip = [&](Value number_of_trip, ValueRange /*carried*/) {
    for (int64_t i = 0; i < unroll; ++i) body(add(mul(number_of_trip, number(unroll)), number(i)));
    return Values();
  };
  count == unroll ? trip(number(0), {}) : loop(number(0), number(count / unroll), {}, trip);
}

void KernelBuilder::onlyIf(Value condition, llvm::function_ref<void()> body) {
  if (compiler::constantCodeOf(condition) == 1U) return body();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  const InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}

Values KernelBuilder::asIndices(ValueRange starts) {
  return llvm::map_to_vector(
      starts, [&](Value start) { return createOrFold<arith::IndexCastOp>(getIndexType(), start); });
}

Value KernelBuilder::load(Value buffer, ValueRange starts, std::array<int64_t, 2> shape) {
  return vector::LoadOp::create(*this, VectorType::get(shape, elementOf(buffer)), buffer,
                                asIndices(starts));
}

void KernelBuilder::store(Value buffer, ValueRange starts, Value value) {
  vector::StoreOp::create(*this, value, buffer, asIndices(starts));
}

Value KernelBuilder::loadScalar(Value buffer, ValueRange starts) {
  return mlir::memref::LoadOp::create(*this, buffer, asIndices(starts));
}

Value KernelBuilder::slice(Value reference, ValueRange starts, ArrayRef<int64_t> sizes,
                           ArrayRef<Value> dynamic) {
  Sizes shape(sizes);
  Values given;
  for (const auto [size, value] : llvm::zip(shape, dynamic)) {
    if (!value) continue;
    size = mlir::ShapedType::kDynamic;
    given.push_back(value);
  }
  return tpu::SliceOp::create(*this, cast<MemRefType>(reference.getType()).clone(shape), reference,
                              starts, given);
}

Value KernelBuilder::semaphoreAt(Value semaphores, Value number) {
  return tpu::SqueezeOp::create(*this,
                                cast<MemRefType>(semaphores.getType()).clone(ArrayRef<int64_t>()),
                                slice(semaphores, number, 1));
}

void KernelBuilder::startCopy(Value source, Value target, Value semaphore) {
  tpu::EnqueueDmaOp::create(*this, source, Value(), target, semaphore, Value(), Value(), Value());
}

Value KernelBuilder::broadcast(Value value, ArrayRef<int64_t> shape) {
  const auto type = VectorType::get(shape, elementOf(value));
  return value.getType() == type ? value : createOrFold<vector::BroadcastOp>(type, value);
}

Value KernelBuilder::iota(ArrayRef<int64_t> shape, int axis) {
  return tpu::IotaOp::create(*this, VectorType::get(shape, getI32Type()),
                             getDenseI32ArrayAttr(axis));
}

Value KernelBuilder::part(Value vector, int axis, int64_t start, int64_t size) {
  Sizes starts{0, 0};
  Sizes sizes(vectorShapeOf(vector));
  starts[axis] = start;
  sizes[axis] = size;
  return createOrFold<vector::ExtractStridedSliceOp>(vector, starts, sizes, Sizes{1, 1});
}

Value KernelBuilder::gather(Value vector, Value indices, int axis) {
  return tpu::GatherOp::create(*this, vector.getType(), vector, indices,
                               getDenseI32ArrayAttr(axis));
}

}  // namespace tpusim::program
