// The passes, in the order that `run-kernel` runs them. Each leaves its own output as it is, so a
// module from any stage can go through all of them again.
include "mlir/Pass/PassBase.td"

class Tpu_Pass<string flag> : Pass<flag, "mlir::ModuleOp"> {
  let dependentDialects = ["mlir::arith::ArithDialect", "mlir::func::FuncDialect",
                           "mlir::math::MathDialect", "mlir::memref::MemRefDialect",
                           "mlir::cf::ControlFlowDialect", "mlir::scf::SCFDialect",
                           "mlir::vector::VectorDialect", "tpu::TpuDialect"];
}

class Tpu_DevicePass<string flag, list<Option> more = []> : Tpu_Pass<flag> {
  let options = [Option<"device", "device", "std::string", "",
                        "A generation or a device file; by default the module's, or else v5e">] # more;
}

def ImportPass : Tpu_Pass<"tpu-import"> {
  let summary = "Turn StableHLO with tpu_custom_call, or bare Mosaic, into kernels and launches";
  let description = [{
    Afterwards `@main` holds only `tpu.launch`, and each kernel is a function with Mosaic's
    arguments and attributes, at the newest serialization version, plus `tpu.signature`.
  }];
}

def HoistMxScalesPass : Tpu_DevicePass<"tpu-hoist-mx-scales", [
    Option<"when", "when", "std::string", "\"faster\"",
           "faster: where safe and faster; safe: wherever safe; forced: unguarded, even if unsafe">,
    Option<"lhs_codes", "lhs-codes", "std::string", "",
           "Declares the left operand's scale codes, or else its exponent fields, as LOW:HIGH">,
    Option<"rhs_codes", "rhs-codes", "std::string", "", "The same for the right operand">]> {
  let summary = "Apply MXFP4 scales after each block's matmul, where that changes no bit";
  let description = [{
    It runs only on request, with `--passes`. docs/how-to/mxfp4.md is its manual.
  }];
}

def ExpandGridPass : Tpu_Pass<"tpu-expand-grid"> {
  let summary = "Compile the grid and its windows into a loop, DMAs and semaphores";
  let description = [{
    Afterwards a kernel's arguments are whole arrays in HBM, its buffers are `tpu.alloc`, and the
    kernel function is the region of a `tpu.body`.
  }];
}

def SplitSubcoreVectorsPass : Tpu_DevicePass<"tpu-split-subcore-vectors"> {
  let summary = "In a SparseCore's kernel, cut each vector into the vregs of a vector subcore";
  let description = [{
    Afterwards each vector is one row of as many elements as a subcore has lanes. All that is left
    is elementwise operations, scans, and the operations on lanes of sparse_core_ops.td.
  }];
}

def LegalizePass : Tpu_DevicePass<"tpu-legalize", [
    Option<"compat", "compat", "std::string", "\"on\"", "Compat mode: on, off or all">]> {
  let summary = "Rewrite arithmetic, casts and matmuls into the types that the chip has";
  let description = [{
    Afterwards every cast is one step to or from 32 bits, or one that the chip has; other narrow
    arithmetic is native; and every matmul is one pass over a native pair of types.
  }];
}

def TileMemoryPass : Tpu_DevicePass<"tpu-tile-memory"> {
  let summary = "Give each buffer its tiling, and check that the buffers fit";
}

def CheckAlignmentPass : Tpu_Pass<"tpu-check-alignment"> {
  let summary = "Refuse the blocks, slices and indices that the real compiler cannot align to tiles";
  let description = [{
    It follows `tpu-tile-memory`, and changes nothing but the kernel's warnings.
  }];
}

def SearchLayoutsPass : Tpu_DevicePass<"tpu-search-layouts"> {
  let summary = "Give each vector the layout that makes the kernel cheapest";
  let description = [{
    It runs for `--layouts best` alone. Afterwards the kernel is as after `tpu-assign-layouts`, with
    a `tpu.layout_choice` wherever it departs from Mosaic.
  }];
}

def AssignLayoutsPass : Tpu_DevicePass<"tpu-assign-layouts"> {
  let summary = "Give each vector a layout, with a tpu.relayout wherever two disagree";
  let description = [{
    One forward pass without a cost model, as in Mosaic. It keeps each `tpu.layout_choice`, and the
    layout on an existing `tpu.relayout`; all others are derived.
  }];
}
