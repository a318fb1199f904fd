#include "compiler/import/subcores.h"

#include <mlir/IR/AttrTypeSubElements.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/import/mosaic_kernel.h"
#include "compiler/import/subcore_signals.h"

namespace tpusim::compiler {
namespace {

using tpu::CoreType;

/// More than any chip has, so that the numbers of cores cannot overflow before the chip is known.
constexpr int64_t kMostAlongAnAxis = 1024;

CoreType coreTypeOf(Operation* function) {
  const auto type = function->getAttrOfType<tpu::CoreTypeAttr>("tpu.core_type");
  return type ? type.getValue() : CoreType::tc;
}

/// A function's grid is its SparseCores and, for vector subcores, the subcores of each. A
/// TensorCore's has one step.
void requireGridOfCores(const MosaicKernel& kernel) {
  const CoreType type = coreTypeOf(kernel.function);
  const size_t rank = type == CoreType::sc_vector_subcore ? 2 : 1;
  const int64_t most = type == CoreType::tc ? 1 : kMostAlongAnAxis;
  const bool is_plain =
      kernel.grid.size() == rank && kernel.prefetched.empty() &&
      llvm::all_of(kernel.grid, [&](int64_t size) { return size > 0 && size <= most; }) &&
      llvm::none_of(kernel.windows, [](const WindowSpec& window) { return window.index_map; });
  const auto semantics = kernel.function->getAttrOfType<mlir::ArrayAttr>(tpu::kSemanticsAttr);
  const auto of_cores = tpu::DimensionSemanticsAttr::get(kernel.function->getContext(),
                                                         tpu::DimensionSemantics::core_parallel);
  const bool is_over_cores = semantics && !semantics.empty() && semantics[0] == of_cores;
  if (!is_plain || (!is_over_cores && *llvm::max_element(kernel.grid) > 1))
    unsupported(
        kernel.function,
        "a SparseCore kernel with a grid or windows of its own, outside `pltpu.emit_pipeline`,");
}

ArrayRef<mlir::BlockArgument> referencesOf(const MosaicKernel& kernel) {
  return func::FuncOp(kernel.function).getArguments().drop_front(kernel.grid.size());
}

/// A function leaves its own kind of core out of the types of its references. In the joined kernel
/// every core has an instance of most buffers, and only two kinds are marked: a vector subcore's
/// VMEM, and the scalar subcore's SMEM where a vector subcore names it.
mlir::AttrTypeReplacer joinedMemories(CoreType own, bool marks_smem = true) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([=](tpu::MemorySpaceAttr space) {
    std::optional<CoreType> mark;
    if (space.getValue() == tpu::MemorySpace::vmem && space.getCore().value_or(own) != CoreType::tc)
      mark = CoreType::sc_vector_subcore;
    if (marks_smem && space.getValue() == tpu::MemorySpace::smem &&
        own == CoreType::sc_vector_subcore && space.getCore() == CoreType::sc_scalar_subcore)
      mark = CoreType::sc_scalar_subcore;
    return std::pair<mlir::Attribute, mlir::WalkResult>(
        tpu::MemorySpaceAttr::get(space.getContext(), space.getValue(), mark),
        mlir::WalkResult::skip());
  });
  return replacer;
}

/// Any of these may be null, but not both of the subcores'.
struct Functions {
  func::FuncOp vector;
  func::FuncOp scalar;
  func::FuncOp tensor;
};

class Joiner {
 public:
  explicit Joiner(Functions functions)
      : functions_(functions),
        first_(functions.vector ? functions.vector : functions.scalar),
        first_type_(coreTypeOf(first_.function)),
        b_(first_.function.getLoc(), first_.function) {
    const bool reaches_tensor_core = llvm::any_of(referencesOf(first_), [&](Value reference) {
      return holderOf(reference, first_type_) == CoreType::tc;
    });
    subcores_ = {static_cast<int>(first_.grid[0]),
                 functions.vector ? static_cast<int>(first_.grid[1]) : 0,
                 functions.tensor || reaches_tensor_core ? 1 : 0};
    for (const Value reference : referencesOf(first_))
      compared_types_.push_back(comparedTypeOf(reference, first_type_));
  }

  void run() {
    const auto [vector, scalar, tensor] = functions_;
    func::FuncOp kernel = declareKernel();
    b_.setInsertionPointToStart(kernel.addEntryBlock());
    const Value core = kernel.getArgument(0);
    SubcoreSignals signals(b_, subcores_, /*has_scalar_subcores=*/scalar, core);

    const Value is_tensor_core = b_.equal(core, b_.number(0));
    auto by_core =
        scf::IfOp::create(b_, subcores_.tensor_cores > 0 ? is_tensor_core : b_.truth(false),
                          /*withElseRegion=*/true);
    func::ReturnOp::create(b_);
    b_.setInsertionPointToStart(by_core.elseBlock());
    const Value is_vector = b_.differ(signals.subcore(), b_.number(subcores_.vector_subcores));
    auto by_subcore = scf::IfOp::create(b_, vector && scalar ? is_vector : b_.truth(vector),
                                        /*withElseRegion=*/true);
    if (tensor) take(tensor, kernel, signals, tensorCoreRegionIn(by_core.thenBlock()));
    if (vector) take(vector, kernel, signals, by_subcore.thenBlock());
    if (scalar) take(scalar, kernel, signals, by_subcore.elseBlock());
    signals.finish();
  }

 private:
  /// The type of a reference, in a form in which all the functions must agree.
  static Type comparedTypeOf(Value reference, CoreType own) {
    return joinedMemories(own, /*marks_smem=*/false).replace(reference.getType());
  }

  func::FuncOp declareKernel() {
    SmallVector<Type> types{b_.getI32Type()};
    for (const Value reference : referencesOf(first_))
      types.push_back(joinedMemories(first_type_).replace(reference.getType()));
    auto kernel =
        func::FuncOp::create(b_, first_.function.getName(), b_.getFunctionType(types, {}));
    const auto [sparse_cores, vector_subcores, tensor_cores] = subcores_;
    const int64_t per_sparse_core = vector_subcores + (functions_.scalar ? 1 : 0);
    kernel->setAttr("iteration_bounds",
                    b_.getDenseI64ArrayAttr({tensor_cores + sparse_cores * per_sparse_core}));
    kernel->setAttr(tpu::kSemanticsAttr, b_.getArrayAttr(b_.getAttr<tpu::DimensionSemanticsAttr>(
                                             tpu::DimensionSemantics::core_parallel)));
    kernel->setAttr("scratch_operands", b_.getI64IntegerAttr(std::ssize(first_.scratch)));
    kernel->setAttr(tpu::kSubcoresAttr,
                    b_.getDenseI32ArrayAttr({sparse_cores, vector_subcores, tensor_cores}));
    return kernel;
  }

  mlir::Block* tensorCoreRegionIn(mlir::Block* arm) {
    b_.setInsertionPointToStart(arm);
    auto region = tpu::RegionOp::create(b_, mlir::TypeRange());
    region->setAttr(tpu::kOnTensorCoreAttr, b_.getUnitAttr());
    mlir::Block* body = b_.createBlock(&region.getScope());
    tpu::YieldOp::create(b_);
    return body;
  }

  /// Moves the body of `function` into `arm`, and erases the function.
  void take(func::FuncOp function, func::FuncOp kernel, SubcoreSignals& signals, mlir::Block* arm) {
    const MosaicKernel parts(function);
    const CoreType type = coreTypeOf(function);
    const auto isAlike = [&](Value own, Type first) { return comparedTypeOf(own, type) == first; };
    if ((type != CoreType::tc && parts.grid[0] != subcores_.sparse_cores) ||
        !llvm::equal(referencesOf(parts), compared_types_, isAlike))
      unsupported(function, "kinds of core that differ in their SparseCores or their references");
    signals.rewrite(function, type);
    joinedMemories(type).recursivelyReplaceElementsIn(function, /*replaceAttrs=*/true,
                                                      /*replaceLocs=*/false, /*replaceTypes=*/true);

    // The TensorCore's only index is zero, which is also its number.
    const SmallVector<Value> indices = {
        type == CoreType::tc ? kernel.getArgument(0) : signals.sparseCore(), signals.subcore()};
    for (const auto [own, joined] : llvm::zip(parts.indices, indices))
      Value(own).replaceAllUsesWith(joined);
    for (const auto [own, joined] :
         llvm::zip(referencesOf(parts), kernel.getArguments().drop_front()))
      Value(own).replaceAllUsesWith(joined);
    function.front().back().erase();
    arm->getOperations().splice(arm->begin(), function.front().getOperations());
    function.erase();
  }

  Functions functions_;
  /// The function that gives the joined kernel its name and its arguments.
  MosaicKernel first_;
  CoreType first_type_;
  ScalarBuilder b_;
  isa::Subcores subcores_;
  SmallVector<Type> compared_types_;
};

}  // namespace

bool isInSubcoreFunction(Operation* op) {
  while (op && coreTypeOf(op) == CoreType::tc) op = op->getParentOp();
  return op != nullptr;
}

void joinSubcoreFunctions(ModuleOp mosaic) {
  const auto all = llvm::to_vector(mosaic.getOps<func::FuncOp>());
  if (llvm::none_of(all, isInSubcoreFunction)) return;
  Functions functions;
  for (const func::FuncOp function : llvm::make_filter_range(all, isInSubcoreFunction))
    requireGridOfCores(MosaicKernel(function));
  for (const func::FuncOp function : all) {
    const CoreType type = coreTypeOf(function);
    if (type == CoreType::tc) requireGridOfCores(MosaicKernel(function));
    func::FuncOp& own = type == CoreType::tc                  ? functions.tensor
                        : type == CoreType::sc_vector_subcore ? functions.vector
                                                              : functions.scalar;
    if (std::exchange(own, function)) unsupported(function, "a Mosaic module of several kernels");
  }
  Joiner(functions).run();
}

}  // namespace tpusim::compiler
