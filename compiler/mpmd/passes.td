// The MPMD passes, in the order of the import pipeline. Those that Shardy has keep its names and
// options. docs/reference/passes.md is generated from this file.
include "mlir/Pass/PassBase.td"

class Mpmd_Pass<string flag> : Pass<"mpmd-" # flag, "mlir::ModuleOp"> {
  let dependentDialects = ["MpmdDialect"];
}

class Entries<string name, string flag, string text> : ListOption<name, flag, "std::string", text>;
class Switch<string name, string flag, string text> : Option<name, flag, "bool", "false", text>;

defvar kAssignmentText = "Meshes by name, such as f@m0,g@m1/2,x@m0#pinned_host (/ stage, # memory kind)";
def Assignment : Entries<"assignment", "assignment", kAssignmentText>;
def InputAssignment : Entries<"input_assignment", "input-assignment", "Meshes by input, such as 0@m0,2@m1">;
def OutputAssignment : Entries<"output_assignment", "output-assignment", "Meshes by output, such as 0@m1">;
def Constraints : Entries<"constraints", "constraints", "Inputs and outputs to place alike, such as 0:1,2:0">;
def InferTransfers : Switch<"infers_transfers", "infer-transfers", "Add any transfer that is needed">;
def InferReductions : Switch<"infers_reductions", "infer-cross-mesh-reductions",
                             "Read any sum, and the like, of values on several meshes as a reduction">;
def Explain : Switch<"explains", "explain", "Say in remarks why each value is on its mesh">;
def ErrorLimit : Option<"error_limit", "error-limit", "int", "5", "How many errors to show; -1 for all">;

def SimplifyStablehloPass : Mpmd_Pass<"simplify-stablehlo"> {
  let summary = "Inline `func.call`, and fold what would hide a constant";
  let description = [{
    A broadcast, reshape or transpose of a filled constant becomes a constant, casts that change
    nothing go, and `chlo.square` becomes a product.
  }];
}

def CopyTopologyFromMainPass : Mpmd_Pass<"copy-topology-from-main"> {
  let summary = "Give the topology of `@main` to every function that an `mpmd.call` names";
  let description = [{
    Those functions also become private, so that none is taken for an entry point.
  }];
}

def GenerateSdyMeshesFromTopologyPass : Mpmd_Pass<"generate-sdy-meshes-from-topology"> {
  let summary = "Replace the `sdy.mesh` operations with one for each mesh of the topology";
  let description = [{
    Each sharding then names the first mesh that has its axes, or `@empty_mesh` if it uses none.
    Meshes without axes stay.
  }];
}

def UnrollForLoopsPass : Mpmd_Pass<"unroll-for-loops"> {
  let summary = "Unroll every `mpmd.for` in full";
  let description = [{
    Each call in the body gets its step as `call_counter`, which schedules take for the
    microbatch.
  }];
}

def SinkNegligibleOpsIntoCallOpPass : Mpmd_Pass<"sink-negligible-ops-into-call-op"> {
  let summary = "Move a constant that every call passes into the callee";
  let description = [{
    Arguments without users are removed.
  }];
}

def InsertNamelessCloneOfNegligibleOpsPass : Mpmd_Pass<"insert-nameless-clone-of-negligible-ops"> {
  let summary = "Copy a constant that a named computation returns to just after it";
  let description = [{
    Its users take the copy, which belongs to no mesh and so causes no transfer. The return of a
    function keeps the original.
  }];
}

def SimplifyNamedComputationsPass : Mpmd_Pass<"simplify-named-computations"> {
  let summary = "Remove the needless operands and results of named computations";
  let description = [{
    Those are repeats, unused ones, and results that are operands, even through an
    `optimization_barrier`. Dead code goes too.
  }];
}

def MapInputOutputToMeshPass : Mpmd_Pass<"map-input-output-to-mesh"> {
  let summary = "Put the inputs and outputs of entry points on the meshes that the user gives";
  let description = [{
    An input becomes a mesh tensor with an unassign, and an output gets an assign.
  }];
  let options = [InputAssignment, OutputAssignment];
}

def InlineNestedUserExposedOpsPass : Mpmd_Pass<"inline-nested-user-exposed-ops"> {
  let summary = "Dissolve names, broadcasts and reductions inside a named computation";
  let description = [{
    It is an error if an inner name is assigned to another mesh or stage than the outer.
  }];
  let options = [Assignment];
}

def ValidateNamedOpsInMpmdFuncPass : Mpmd_Pass<"validate-named-ops-in-mpmd-func"> {
  let summary = "Report names that are not directly in an MPMD function or operation";
  let description = [{
    A name inside a `stablehlo.while`, say, cannot become a fragment.
  }];
  let options = [Switch<"is_fatal", "fatal", "Fail the pass if it reports anything">];
}

def MapNamedOpsToMpmdOpsPass : Mpmd_Pass<"map-named-ops-to-mpmd-ops"> {
  let summary = "Turn named computations into fragments, and named tensors into an assign and an unassign";
  let description = [{
    Every named computation needs an assignment. A named tensor without one is dropped.
  }];
  let options = [Assignment];
}

def IntroduceTransfersPass : Mpmd_Pass<"introduce-transfers"> {
  let summary = "Make the transfers that follow from the assignment alone";
  let description = [{
    An assign of an unassign becomes a transfer, relayed if several meshes want the value. That
    also works through a call whose operands all come from one mesh. A sum of the results of
    fragments is put on the mesh that uses it.
  }];
}

def EraseUnusedCalleeBlockArgumentsPass : Mpmd_Pass<"erase-unused-callee-block-arguments"> {
  let summary = "Remove the arguments that a callee ignores, and the results that it merely hands back";
}

def PopulateUseSetPass : Mpmd_Pass<"infer-mesh-populate-use-set"> {
  let summary = "Record on which meshes each value is wanted";
  let description = [{
    `mpmd.use_set` starts at assigns and flows backwards by union, through calls and loops. A
    broadcast or a reduce stops it.
  }];
}

def PopulateSrcSetPass : Mpmd_Pass<"infer-mesh-populate-src-set"> {
  let summary = "Record on which meshes each value can be had without a new transfer";
  let description = [{
    `mpmd.src_set` starts at unassigns and at inputs, which can be wherever they are wanted, and
    flows forwards by intersection. A sum, product, minimum, maximum, and or or of operands with
    no mesh in common is marked `mpmd.reduce`, and gets the union.
  }];
}

def AssignUsingInputOutputConstraintsPass : Mpmd_Pass<"infer-mesh-assign-using-input-output-constraints"> {
  let summary = "Put each constrained input and output on one mesh, if their sets allow it";
  let options = [Constraints,
                 Switch<"is_verbose", "verbose-logging", "Emit a remark for each constraint">];
}

def ConvertReduceOpsPass : Mpmd_Pass<"infer-mesh-convert-reduce-ops"> {
  let summary = "Turn chains of marked operations into one `mpmd.reduce`";
  let description = [{
    By default, only those that lead to an `mpmd.reduce` which the user wrote.
  }];
  let options = [InferReductions];
}

def ValidateSrcSetNotEmptyPass : Mpmd_Pass<"infer-mesh-validate-src-set-not-empty"> {
  let summary = "Refuse an operation whose operands have no mesh in common";
  let options = [ErrorLimit];
}

def AssignMeshFuncLeavesPass : Mpmd_Pass<"infer-mesh-assign-mesh-func-leaves"> {
  let summary = "Choose a mesh for outputs, unused values, and the operands of broadcasts and reductions";
  let description = [{
    The choice is a mesh where the value is both available and wanted, or else available, or else
    wanted, or else the first of the topology. Ties go to the first name. Use sets are cleared, to
    be computed again.
  }];
  let options = [InferTransfers, ErrorLimit];
}

def ValidateNoAdditionalTransfersNeededPass : Mpmd_Pass<"infer-mesh-validate-no-additional-transfers-needed"> {
  let summary = "Refuse a value that is wanted on a mesh where it cannot be had";
  let description = [{
    Also refuses a call that hands a result to the next on other meshes than it is taken on.
  }];
  let options = [ErrorLimit];
}

def ExplainMeshesPass : Mpmd_Pass<"infer-mesh-explain"> {
  let summary = "Say in remarks which use or source puts each value on its mesh";
  let description = [{
    It reads the sets, so it belongs just before the rewrite.
  }];
}

def RewriteUsingAnalysisPass : Mpmd_Pass<"infer-mesh-rewrite-using-analysis"> {
  let summary = "Put every operation that has no mesh in a fragment";
  let description = [{
    It moves into the fragments that use it, or gets one of its own on each mesh that wants it.
    Callees and loops get mesh tensors in their signatures.
  }];
  let options = [Option<"max_clones", "max-clones", "int", "1",
                        "Into how many fragments an operation with several operands may be copied">];
}

def FinalizePass : Mpmd_Pass<"infer-mesh-finalize"> {
  let summary = "Give inputs their meshes, and leave only fragments, transfers and calls";
  let description = [{
    Inputs, broadcasts and reductions may always be transferred.
  }];
  let options = [InferTransfers];
}

def EnforceInputOutputEquishardingPass : Mpmd_Pass<"enforce-input-output-equisharding"> {
  let summary = "Transfer each constrained output to the mesh of its input, and shard it alike";
  let options = [Constraints];
}

def SimplifyFragmentsPass : Mpmd_Pass<"simplify-fragments"> {
  let summary = "Remove the repeated and unused operands and results of fragments, and dead code";
}

def CallInlinePass : Mpmd_Pass<"call-inline"> {
  let summary = "Inline every `mpmd.call`";
  let description = [{
    Its fragments take its `call_counter`.
  }];
}

def RemoveTransferCyclesPass : Mpmd_Pass<"remove-transfer-cycles"> {
  let summary = "Use the original where a value is transferred away and back";
  let description = [{
    A round trip through host memory stays.
  }];
}

def MoveTransfersToProducerPass : Mpmd_Pass<"move-transfers-to-producer"> {
  let summary = "Move each transfer to just after what it sends";
}

def MergeInferredFragmentsPass : Mpmd_Pass<"merge-inferred-fragments"> {
  let summary = "Merge inferred fragments into their nearest producer, consumer or neighbour";
  let description = [{
    Constants are first copied to the fragments that use them.
  }];
  let options = [Switch<"skips_entry_points", "callees-only", "Leave entry points as they are">];
}

def MergeUserFragmentsIntoSchedulingUnitsPass : Mpmd_Pass<"merge-user-fragments-into-scheduling-units"> {
  let summary = "Merge adjoining fragments of one mesh, stage, microbatch and direction";
}

def PipelineSchedulerPass : Mpmd_Pass<"pipeline-scheduler"> {
  let summary = "Reorder the fragments of each mesh by microbatch";
  let description = [{
    It warns where the flow of data forbids the order.
  }];
  let options = [Option<"schedule", "pipeline-schedule", "std::string", "\"1F1B\"",
                        "GPipe, 1F1B, Circular or None">];
}

def InferMeshPipelinePass : Mpmd_Pass<"infer-mesh-pipeline"> {
  let summary = "Run the `infer-mesh` passes";
  let description = [{
    With `infer-transfers` the two validations are left out, and reductions are inferred.
  }];
  let options = [InferTransfers, InferReductions, Constraints, ErrorLimit, Explain];
}

def ImportPipelinePass : Mpmd_Pass<"import-pipeline"> {
  let summary = "Run all the passes above but the scheduler";
  let description = [{
    Afterwards `@main` is a flat list of fragments and transfers. The other options add to `config`.
  }];
  let options = [
    Option<"config", "config", "std::string", "", "A JSON file with the topology and the assignment">,
    Entries<"assignment", "name-to-mesh-assignment", kAssignmentText>,
    InputAssignment, OutputAssignment, Constraints, InferTransfers, InferReductions, Explain,
    Switch<"has_heterogeneous_meshes", "enable-heterogeneous-meshes",
           "Make shardings name the meshes of the topology">,
    Switch<"merges_after_scheduling", "merge-after-scheduling",
           "Leave inferred fragments of the entry point unmerged">];
}
