// The MLIR passes, which passes.td describes.
#pragma once

#include "compiler/common/mlir.h"
#include "isa/generation.h"

namespace tpusim::compiler {

#define GEN_PASS_DECL
#include "compiler/common/passes.h.inc"

/// Every dialect that a kernel file may use.
void registerDialects(mlir::DialectRegistry& registry);

/// On the module while the passes of `--passes` run: the `--device` that it is compiled for.
constexpr llvm::StringLiteral kRequestedDeviceAttr = "tpu.requested_device";
/// Resolves a pass's `device` option to the name of a generation or the path of a device file.
std::string deviceFor(ModuleOp module, const std::string& device);

/// The generation that a pass's `device` option asks for. Marks the module as being for it, and
/// throws if it is already for another.
isa::Generation bindDevice(ModuleOp module, const std::string& device);

/// The kernels of a module. Throws if there are none, as is the case before `tpu-import`.
SmallVector<func::FuncOp> importedKernels(ModuleOp module);

/// The body of a pass that works kernel by kernel for one generation.
mlir::LogicalResult forEachKernel(
    ModuleOp module, const std::string& device,
    llvm::function_ref<void(func::FuncOp, const isa::Generation&)> action);

}  // namespace tpusim::compiler
