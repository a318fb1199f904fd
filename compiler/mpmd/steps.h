// What the passes do, as plain functions. passes.td describes each under the same name. They throw
// `Rejection` after emitting their errors.
#pragma once

#include "compiler/mpmd/edit.h"

namespace tpusim::mpmd {

/// A list option, such as {"f@m0", "g@m1/2"} or {"0:1"}.
using Entries = ArrayRef<std::string>;

// import/
void simplifyStablehlo(ModuleOp module);
void copyTopologyFromMain(ModuleOp module);
void generateSdyMeshesFromTopology(ModuleOp module);
void unrollForLoops(ModuleOp module);
void sinkNegligibleOpsIntoCallOp(ModuleOp module);
void eraseUnusedCalleeBlockArguments(ModuleOp module);
void insertNamelessCloneOfNegligibleOps(ModuleOp module);
void simplifyNamedComputations(ModuleOp module);
void inlineNestedUserExposedOps(ModuleOp module, Entries assignment);
void validateNamedOpsInMpmdFunc(ModuleOp module, bool is_fatal);
void mapNamedOpsToMpmdOps(ModuleOp module, Entries assignment);
void mapInputOutputToMesh(ModuleOp module, Entries inputs, Entries outputs);
void enforceInputOutputEquisharding(ModuleOp module, Entries constraints);
void introduceTransfers(ModuleOp module);

// infer/
void populateUseSet(ModuleOp module);
void populateSrcSet(ModuleOp module);
void assignUsingInputOutputConstraints(ModuleOp module, Entries constraints, bool is_verbose);
void convertReduceOps(ModuleOp module, bool infers_reductions);
void validateSrcSetNotEmpty(ModuleOp module, int error_limit);
void assignMeshFuncLeaves(ModuleOp module, bool infers_transfers, int error_limit);
void validateNoAdditionalTransfersNeeded(ModuleOp module, int error_limit);
void explainMeshes(ModuleOp module);
void rewriteUsingAnalysis(ModuleOp module, int max_clones);
void finalize(ModuleOp module, bool infers_transfers);

// flatten/
void simplifyFragments(ModuleOp module);
void callInline(ModuleOp module);
void removeTransferCycles(ModuleOp module);
void moveTransfersToProducer(ModuleOp module);
void mergeInferredFragments(ModuleOp module, bool skips_entry_points);
void mergeUserFragmentsIntoSchedulingUnits(ModuleOp module);
void pipelineScheduler(ModuleOp module, StringRef schedule);

}  // namespace tpusim::mpmd
