// Changes that a kernel's author could make, carried out on the imported kernel. Nothing here says
// whether one pays: the runtime simulates each changed kernel (runtime/advice.h).
//
//     editor.h     tries one change on a copy of the kernel
//     types.cc     the type of an operand, the casts before a matmul, and where its scales go
//     grid.cc      both cores, and two buffers
//     blocks.cc    the sides of the blocks; tied_axes.h finds what has to change with them
//     order.cc     the order of an operand's axes
#pragma once

#include "compiler/common/mlir.h"
#include "compiler/common/options.h"
#include "compiler/plan/variants.h"

namespace tpusim::compiler {

/// For each kernel of an imported module, in the order of their first launches: the text of a
/// module that launches it alone.
std::vector<std::string> kernelModulesOf(ModuleOp module);

/// Compiles the variants of a module from `kernelModulesOf`. `options` must name the device.
void makeVariants(ModuleOp module, const CompileOptions& options,
                  const plan::Bottlenecks& bottlenecks,
                  const std::function<void(plan::Variant)>& take);

}  // namespace tpusim::compiler
