#include "compiler/import/mosaic_kernel.h"

#include "compiler/common/diagnostics.h"

namespace tpusim::compiler {
namespace {

void require(func::FuncOp function, bool condition, const char* rule) {
  if (!condition) failAt(function, ErrorKind::kInput, fmt::format("not a Mosaic kernel: {}", rule));
}

size_t countOf(func::FuncOp function, StringRef name) {
  const auto count = function->getAttrOfType<mlir::IntegerAttr>(name);
  return count ? count.getValue().getLimitedValue(function.getNumArguments() + 1) : 0;
}

/// The real compiler gives one buffer to a window that plainly stays where it is.
bool canMove(WindowSpec window, ArrayRef<int64_t> grid) {
  return llvm::any_of(window.index_map.getArguments(), [&](mlir::BlockArgument argument) {
    const size_t number = argument.getArgNumber();
    return !argument.use_empty() && (number >= grid.size() || grid[number] != 1);
  });
}

WindowSpec readWindow(const MosaicKernel& kernel, mlir::BlockArgument argument,
                      mlir::DictionaryAttr params) {
  func::FuncOp function = kernel.function;
  WindowSpec window{argument, cast<MemRefType>(argument.getType())};
  const auto symbol = params ? params.getAs<mlir::FlatSymbolRefAttr>("transform_indices") : nullptr;
  if (!symbol) return window;

  window.index_map = mlir::SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(function, symbol);
  window.box = params.getAs<mlir::DenseI64ArrayAttr>(tpu::kBoxAttr);
  window.overhangs = params.contains(tpu::kOverhangsAttr);
  window.is_on_host = params.contains(tpu::kOnHostAttr);
  const size_t leading = kernel.indices.size() + kernel.prefetched.size();
  require(
      function,
      window.index_map && window.index_map.getBody().hasOneBlock() &&
          window.index_map.getArgumentTypes() == function.getArgumentTypes().take_front(leading) &&
          window.index_map.getNumResults() ==
              (window.box ? window.box.size() + 1 : window.type.getRank()) &&
          llvm::all_of(window.index_map.getResultTypes(),
                       [](Type type) { return type.isInteger(32); }),
      "a window's transform_indices must map the grid to one i32 for each axis");
  window.elements = params.getAs<tpu::ElementWindowAttr>("window_kind");
  require(function,
          !window.elements || std::ssize(window.elements.getLow()) == window.type.getRank(),
          "an element window needs a padding for each axis");
  const auto mode = params.getAs<tpu::PipelineModeAttr>("pipeline_mode");
  const auto revisit = params.getAs<tpu::RevisitModeAttr>("revisit_mode");
  window.is_revisited = revisit && revisit.getValue() == tpu::RevisitMode::any;
  const bool is_synchronous = mode && mode.getValue() == tpu::PipelineMode::synchronous;
  window.copies = is_synchronous || window.is_revisited || !canMove(window, kernel.grid) ? 1 : 2;
  return window;
}

}  // namespace

MosaicKernel::MosaicKernel(func::FuncOp function) : function(function) {
  if (const auto bounds = function->getAttrOfType<mlir::DenseI64ArrayAttr>("iteration_bounds")) {
    grid.assign(bounds.asArrayRef().begin(), bounds.asArrayRef().end());
  }
  ArrayRef<mlir::BlockArgument> rest = function.getArguments();
  const size_t prefetch_count = countOf(function, "scalar_prefetch");
  const size_t scratch_count = countOf(function, "scratch_operands");
  require(function,
          function.getBody().hasOneBlock() &&
              grid.size() + prefetch_count + scratch_count <= rest.size(),
          "it needs one block, with an argument for each grid axis, prefetch and scratch");
  indices = rest.take_front(grid.size());
  rest = rest.drop_front(grid.size());
  const auto isRef = [](Value value) {
    return llvm::isa<MemRefType>(value.getType()) &&
           cast<MemRefType>(value.getType()).hasStaticShape();
  };
  require(function,
          llvm::all_of(indices, [](Value index) { return index.getType().isInteger(32); }) &&
              llvm::all_of(rest, isRef),
          "its arguments must be the grid's i32 indices and then references of static shape");
  prefetched = rest.take_front(prefetch_count);
  scratch = rest.take_back(scratch_count);
  rest = rest.drop_front(prefetch_count).drop_back(scratch_count);

  const auto params = function->getAttrOfType<mlir::ArrayAttr>("window_params");
  require(function, !params || params.size() == rest.size(),
          "window_params must describe each input and output");
  for (const auto [i, argument] : llvm::enumerate(rest)) {
    windows.push_back(
        readWindow(*this, argument, params ? dyn_cast<mlir::DictionaryAttr>(params[i]) : nullptr));
  }
}

func::FuncOp findKernel(ModuleOp mosaic) {
  SmallVector<func::FuncOp> kernels;
  for (func::FuncOp function : mosaic.getOps<func::FuncOp>()) {
    if (function.getNumResults() == 0 && function.symbolKnownUseEmpty(mosaic))
      kernels.push_back(function);
  }
  if (kernels.empty()) badInput("{} holds no Pallas TPU kernel", siteOf(mosaic.getLoc()).file);
  if (kernels.size() > 1) unsupported(kernels[1], "a Mosaic module of several kernels");
  return kernels.front();
}

}  // namespace tpusim::compiler
