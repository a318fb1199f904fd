// Defines each pass as a call of its function in steps.h, and defines the two pipelines.
#include "compiler/mpmd/passes.h"

#include <mlir/Transforms/Passes.h>

#include "compiler/common/diagnostics.h"
#include "compiler/mpmd/steps.h"
#include "isa/files.h"

namespace tpusim::mpmd {

#define GEN_PASS_DEF_SIMPLIFYSTABLEHLOPASS
#define GEN_PASS_DEF_COPYTOPOLOGYFROMMAINPASS
#define GEN_PASS_DEF_GENERATESDYMESHESFROMTOPOLOGYPASS
#define GEN_PASS_DEF_UNROLLFORLOOPSPASS
#define GEN_PASS_DEF_SINKNEGLIGIBLEOPSINTOCALLOPPASS
#define GEN_PASS_DEF_INSERTNAMELESSCLONEOFNEGLIGIBLEOPSPASS
#define GEN_PASS_DEF_SIMPLIFYNAMEDCOMPUTATIONSPASS
#define GEN_PASS_DEF_MAPINPUTOUTPUTTOMESHPASS
#define GEN_PASS_DEF_INLINENESTEDUSEREXPOSEDOPSPASS
#define GEN_PASS_DEF_VALIDATENAMEDOPSINMPMDFUNCPASS
#define GEN_PASS_DEF_MAPNAMEDOPSTOMPMDOPSPASS
#define GEN_PASS_DEF_INTRODUCETRANSFERSPASS
#define GEN_PASS_DEF_ERASEUNUSEDCALLEEBLOCKARGUMENTSPASS
#define GEN_PASS_DEF_POPULATEUSESETPASS
#define GEN_PASS_DEF_POPULATESRCSETPASS
#define GEN_PASS_DEF_ASSIGNUSINGINPUTOUTPUTCONSTRAINTSPASS
#define GEN_PASS_DEF_CONVERTREDUCEOPSPASS
#define GEN_PASS_DEF_VALIDATESRCSETNOTEMPTYPASS
#define GEN_PASS_DEF_ASSIGNMESHFUNCLEAVESPASS
#define GEN_PASS_DEF_VALIDATENOADDITIONALTRANSFERSNEEDEDPASS
#define GEN_PASS_DEF_EXPLAINMESHESPASS
#define GEN_PASS_DEF_REWRITEUSINGANALYSISPASS
#define GEN_PASS_DEF_FINALIZEPASS
#define GEN_PASS_DEF_ENFORCEINPUTOUTPUTEQUISHARDINGPASS
#define GEN_PASS_DEF_SIMPLIFYFRAGMENTSPASS
#define GEN_PASS_DEF_CALLINLINEPASS
#define GEN_PASS_DEF_REMOVETRANSFERCYCLESPASS
#define GEN_PASS_DEF_MOVETRANSFERSTOPRODUCERPASS
#define GEN_PASS_DEF_MERGEINFERREDFRAGMENTSPASS
#define GEN_PASS_DEF_MERGEUSERFRAGMENTSINTOSCHEDULINGUNITSPASS
#define GEN_PASS_DEF_PIPELINESCHEDULERPASS
#define GEN_PASS_DEF_INFERMESHPIPELINEPASS
#define GEN_PASS_DEF_IMPORTPIPELINEPASS
#include "compiler/mpmd/passes.h.inc"

namespace {

#define GEN_PASS_REGISTRATION
#include "compiler/mpmd/passes.h.inc"

bool succeeds(ModuleOp module, llvm::function_ref<void()> step) {
  try {
    return mlir::succeeded(compiler::reportingErrors(module, step));
  } catch (const Rejection&) {
    return false;
  }
}

/// Defines a pass whose work is `call`, which may use `module` and the pass's options.
#define STEP(Name, call)                                         \
  struct Name##Pass : impl::Name##PassBase<Name##Pass> {         \
    using Name##PassBase::Name##PassBase;                        \
    void runOnOperation() override {                             \
      const ModuleOp module = getOperation();                    \
      if (!succeeds(module, [&] { call; })) signalPassFailure(); \
    }                                                            \
  }

STEP(SimplifyStablehlo, simplifyStablehlo(module));
STEP(CopyTopologyFromMain, copyTopologyFromMain(module));
STEP(GenerateSdyMeshesFromTopology, generateSdyMeshesFromTopology(module));
STEP(UnrollForLoops, unrollForLoops(module));
STEP(SinkNegligibleOpsIntoCallOp, sinkNegligibleOpsIntoCallOp(module));
STEP(InsertNamelessCloneOfNegligibleOps, insertNamelessCloneOfNegligibleOps(module));
STEP(SimplifyNamedComputations, simplifyNamedComputations(module));
STEP(MapInputOutputToMesh, mapInputOutputToMesh(module, input_assignment, output_assignment));
STEP(InlineNestedUserExposedOps, inlineNestedUserExposedOps(module, assignment));
STEP(ValidateNamedOpsInMpmdFunc, validateNamedOpsInMpmdFunc(module, is_fatal));
STEP(MapNamedOpsToMpmdOps, mapNamedOpsToMpmdOps(module, assignment));
STEP(IntroduceTransfers, introduceTransfers(module));
STEP(EraseUnusedCalleeBlockArguments, eraseUnusedCalleeBlockArguments(module));
STEP(PopulateUseSet, populateUseSet(module));
STEP(PopulateSrcSet, populateSrcSet(module));
STEP(AssignUsingInputOutputConstraints,
     assignUsingInputOutputConstraints(module, constraints, is_verbose));
STEP(ConvertReduceOps, convertReduceOps(module, infers_reductions));
STEP(ValidateSrcSetNotEmpty, validateSrcSetNotEmpty(module, error_limit));
STEP(AssignMeshFuncLeaves, assignMeshFuncLeaves(module, infers_transfers, error_limit));
STEP(ValidateNoAdditionalTransfersNeeded, validateNoAdditionalTransfersNeeded(module, error_limit));
STEP(ExplainMeshes, explainMeshes(module));
STEP(RewriteUsingAnalysis, rewriteUsingAnalysis(module, max_clones));
STEP(Finalize, finalize(module, infers_transfers));
STEP(EnforceInputOutputEquisharding, enforceInputOutputEquisharding(module, constraints));
STEP(SimplifyFragments, simplifyFragments(module));
STEP(CallInline, callInline(module));
STEP(RemoveTransferCycles, removeTransferCycles(module));
STEP(MoveTransfersToProducer, moveTransfersToProducer(module));
STEP(MergeInferredFragments, mergeInferredFragments(module, skips_entry_points));
STEP(MergeUserFragmentsIntoSchedulingUnits, mergeUserFragmentsIntoSchedulingUnits(module));
STEP(PipelineScheduler, pipelineScheduler(module, schedule));

#undef STEP

void addInference(mlir::OpPassManager& manager, const InferMeshPipelinePassOptions& options) {
  const bool validates = !options.infers_transfers;
  manager.addPass(createPopulateUseSetPass());
  manager.addPass(createPopulateSrcSetPass());
  if (!options.constraints.empty())
    manager.addPass(createAssignUsingInputOutputConstraintsPass({options.constraints}));
  manager.addPass(
      createConvertReduceOpsPass({options.infers_reductions || options.infers_transfers}));
  if (validates) manager.addPass(createValidateSrcSetNotEmptyPass({options.error_limit}));
  manager.addPass(createAssignMeshFuncLeavesPass({options.infers_transfers, options.error_limit}));
  manager.addPass(createPopulateUseSetPass());
  if (validates)
    manager.addPass(createValidateNoAdditionalTransfersNeededPass({options.error_limit}));
  if (options.explains) manager.addPass(createExplainMeshesPass());
  manager.addPass(createRewriteUsingAnalysisPass());
  manager.addPass(createFinalizePass({options.infers_transfers}));
}

SmallVector<std::string> listOf(Entries entries) { return SmallVector<std::string>(entries); }

struct InferMeshPipelinePass : impl::InferMeshPipelinePassBase<InferMeshPipelinePass> {
  using InferMeshPipelinePassBase::InferMeshPipelinePassBase;

  void runOnOperation() override {
    mlir::OpPassManager manager(ModuleOp::getOperationName());
    addInference(manager,
                 {infers_transfers, infers_reductions, listOf(constraints), error_limit, explains});
    if (mlir::failed(runPipeline(manager, getOperation()))) signalPassFailure();
  }
};

struct ImportPipelinePass : impl::ImportPipelinePassBase<ImportPipelinePass> {
  using ImportPipelinePassBase::ImportPipelinePassBase;

  void runOnOperation() override {
    Config all;
    const bool is_read = succeeds(getOperation(), [&] {
      if (!config.empty()) all = parseConfig(readFile(config), config);
      applyTopology(getOperation(), all);
    });
    if (!is_read) return signalPassFailure();
    llvm::append_range(all.assignment, assignment);
    llvm::append_range(all.input_assignment, input_assignment);
    llvm::append_range(all.output_assignment, output_assignment);
    llvm::append_range(all.constraints, constraints);
    all.infers_transfers |= infers_transfers;
    all.infers_reductions |= infers_reductions;
    mlir::OpPassManager manager(ModuleOp::getOperationName());
    addImportPipeline(manager, all,
                      {.explains = explains,
                       .has_heterogeneous_meshes = has_heterogeneous_meshes,
                       .merges_after_scheduling = merges_after_scheduling});
    if (mlir::failed(runPipeline(manager, getOperation()))) signalPassFailure();
  }
};

}  // namespace

void registerDialects(mlir::DialectRegistry& registry) {
  registry.insert<mlir::func::FuncDialect, MpmdDialect, sdy::SdyDialect, stablehlo::ChloDialect,
                  stablehlo::StablehloDialect>();
}

void registerPasses() { registerMpmdPasses(); }

void applyTopology(ModuleOp module, const Config& config) {
  const auto main = module.lookupSymbol<FuncOp>("main");
  if (!main || config.meshes.empty()) return;
  mlir::MLIRContext* context = module.getContext();
  const TopologyAttr own = topologyOf(main);
  SmallVector<NamedMeshAttr> meshes;
  for (const MeshConfig& mesh : config.meshes) {
    SmallVector<sdy::MeshAxisAttr> axes;
    for (const auto& [name, size] : mesh.axes)
      axes.push_back(sdy::MeshAxisAttr::get(context, name, size));
    if (own && (!own.find(mesh.name) || own.find(mesh.name).getAxes() != ArrayRef(axes))) {
      badInput(
          "{}: the mesh \"{}\" differs from the topology of @main, or is not in it. Make the two "
          "agree, or remove one",
          config.name, mesh.name);
    }
    meshes.push_back(NamedMeshAttr::get(context, StringAttr::get(context, mesh.name),
                                        sdy::MeshAttr::get(context, axes, {})));
  }
  if (!own) main->setAttr(kTopologyAttr, TopologyAttr::get(context, meshes));
}

void addImportPipeline(mlir::OpPassManager& manager, const Config& config,
                       const ImportPipelinePassOptions& options) {
  manager.addPass(createSimplifyStablehloPass());
  manager.addPass(createCopyTopologyFromMainPass());
  if (options.has_heterogeneous_meshes) manager.addPass(createGenerateSdyMeshesFromTopologyPass());
  manager.addPass(createUnrollForLoopsPass());
  manager.addPass(mlir::createCSEPass());
  manager.addPass(createSinkNegligibleOpsIntoCallOpPass());
  manager.addPass(createInsertNamelessCloneOfNegligibleOpsPass());
  manager.addPass(createSimplifyNamedComputationsPass());
  manager.addPass(createMapInputOutputToMeshPass(
      {listOf(config.input_assignment), listOf(config.output_assignment)}));
  manager.addPass(createInlineNestedUserExposedOpsPass({listOf(config.assignment)}));
  manager.addPass(createValidateNamedOpsInMpmdFuncPass({.is_fatal = true}));
  manager.addPass(createMapNamedOpsToMpmdOpsPass({listOf(config.assignment)}));
  manager.addPass(createIntroduceTransfersPass());
  manager.addPass(createEraseUnusedCalleeBlockArgumentsPass());
  addInference(manager, {.infers_transfers = config.infers_transfers,
                         .infers_reductions = config.infers_reductions,
                         .constraints = listOf(config.constraints),
                         .explains = options.explains});
  // Merging inside callees first keeps each microbatch's work in its own fragments.
  manager.addPass(createMergeInferredFragmentsPass({.skips_entry_points = true}));
  manager.addPass(createEnforceInputOutputEquishardingPass({listOf(config.constraints)}));
  manager.addPass(createCallInlinePass());
  manager.addPass(createRemoveTransferCyclesPass());
  if (!options.merges_after_scheduling) manager.addPass(createMergeInferredFragmentsPass());
  manager.addPass(createMergeUserFragmentsIntoSchedulingUnitsPass());
  manager.addPass(createSimplifyFragmentsPass());
}

}  // namespace tpusim::mpmd
