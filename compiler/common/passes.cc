#include "compiler/common/passes.h"

#include <mlir/Dialect/UB/IR/UBOps.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/dialect/sdy.h"
#include "compiler/dialect/stablehlo.h"

namespace tpusim::compiler {

void registerDialects(mlir::DialectRegistry& registry) {
  registry.insert<arith::ArithDialect, mlir::cf::ControlFlowDialect, func::FuncDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect, vector::VectorDialect,
                  mlir::ub::UBDialect, sdy::SdyDialect, stablehlo::ChloDialect,
                  stablehlo::StablehloDialect, tpu::TpuDialect>();
}

std::string deviceFor(ModuleOp module, const std::string& device) {
  if (!device.empty()) return device;
  for (const StringRef name : {kRequestedDeviceAttr, tpu::kDeviceAttr}) {
    if (const auto known = module->getAttrOfType<mlir::StringAttr>(name)) return known.str();
  }
  return isa::kDefaultDevice;
}

isa::Generation bindDevice(ModuleOp module, const std::string& device) {
  const auto bound = module->getAttrOfType<mlir::StringAttr>(tpu::kDeviceAttr);
  isa::Generation chip = isa::loadGeneration(deviceFor(module, device));
  if (bound && bound != chip.name) {
    badInput(
        "this module is already compiled in part for {}, so it cannot run on {}; start from an "
        "earlier stage",
        bound.str(), chip.name);
  }
  module->setAttr(tpu::kDeviceAttr, mlir::StringAttr::get(module.getContext(), chip.name));
  return chip;
}

SmallVector<func::FuncOp> importedKernels(ModuleOp module) {
  SmallVector<func::FuncOp> kernels = kernelsOf(module);
  if (kernels.empty()) badInput("the module has no imported kernel: run --tpu-import first");
  return kernels;
}

mlir::LogicalResult forEachKernel(
    ModuleOp module, const std::string& device,
    llvm::function_ref<void(func::FuncOp, const isa::Generation&)> action) {
  return reportingErrors(module, [&] {
    const isa::Generation chip = bindDevice(module, device);
    for (const func::FuncOp kernel : importedKernels(module)) action(kernel, chip);
  });
}

}  // namespace tpusim::compiler
