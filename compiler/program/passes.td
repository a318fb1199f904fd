// The passes of the program compiler, in the order that it runs them. Each records its name on the
// module, so that a module that was saved after one goes on with the next.
include "mlir/Pass/PassBase.td"

class Program_Pass<string flag> : Pass<flag, "mlir::ModuleOp"> {
  let dependentDialects = ["mlir::arith::ArithDialect", "mlir::func::FuncDialect",
                           "mlir::math::MathDialect", "mlir::memref::MemRefDialect",
                           "mlir::scf::SCFDialect", "mlir::vector::VectorDialect",
                           "stablehlo::StablehloDialect", "tpu::TpuDialect", "ProgramDialect"];
}

class Program_DevicePass<string flag> : Program_Pass<flag> {
  let options = [Option<"device", "device", "std::string", "",
                        "A generation or a device file; by default the module's, or else v5e">];
}

def InlinePass : Program_Pass<"program-inline"> {
  let summary = "Inline calls and composites, so that `@main` is the whole program";
  let description = [{ Afterwards each location is a path of named scopes around one source line. }];
}

def PartitionPass : Program_Pass<"program-partition"> {
  let summary = "Turn operations on sharded arrays into what one device does, with collectives";
  let description = [{
    It follows the shardings that Shardy's propagation has left on the operations. Afterwards there
    is no `sdy` operation, and `@main` says how its arrays are spread over the devices.
  }];
}

def ExpandPass : Program_Pass<"program-expand"> {
  let summary = "Write StableHLO's operations in terms of the few that have kernels";
  let description = [{
    What is left: elementwise operations, views, `dynamic_update_slice`, `reduce`, `dot_general`,
    `while`, `case`, barriers, Pallas kernels, and the operations of the `program` dialect.
  }];
}

def SimplifyPass : Program_Pass<"program-simplify"> {
  let summary = "Fold views and constants, share equal operations, and count the trips of loops";
}

def FusePass : Program_DevicePass<"program-fuse"> {
  let summary = "Gather operations into fusions";
  let description = [{ A reshape that stays outside them moves no data. }];
}

def OffloadPass : Program_Pass<"program-offload"> {
  let summary = "Find the arrays that are in the host's memory, and the fusions that copy them";
}

def OrderPass : Program_Pass<"program-order"> {
  let summary = "Start collectives and copies to and from the host early, so that they overlap with compute";
}

def AssignBuffersPass : Program_DevicePass<"program-assign-buffers"> {
  let summary = "Copy what may not be updated in place, and keep short-lived arrays in VMEM";
}

def TilePass : Program_DevicePass<"program-tile"> {
  let summary = "Write a Mosaic kernel for each fusion, gather, scatter, sort and collective";
  let description = [{
    Each kernel is a nested module that `run-kernel` takes as it is. Where the tiles matter there
    are several, and the runtime times them and keeps the fastest.
  }];
}
