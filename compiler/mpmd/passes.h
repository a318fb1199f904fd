// The MPMD passes, which passes.td describes.
#pragma once

#include "compiler/mpmd/config.h"
#include "compiler/mpmd/ir.h"
#include "compiler/mpmd/registration.h"

namespace tpusim::mpmd {

#define GEN_PASS_DECL
#include "compiler/mpmd/passes.h.inc"

/// Gives `@main` the config's meshes. Throws an `Error` if it has others.
void applyTopology(ModuleOp module, const Config& config);
/// Adds the passes of `mpmd-import-pipeline`, configured by a config and by the remaining options
/// of that pipeline.
void addImportPipeline(mlir::OpPassManager& manager, const Config& config,
                       const ImportPipelinePassOptions& options);

}  // namespace tpusim::mpmd
