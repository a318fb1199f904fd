// The `tpu` dialect with its types and attributes. They are spelt as Mosaic spells them, because
// that is how they arrive in a kernel's bytecode.
#ifndef TPUSIM_TPU_BASE_TD
#define TPUSIM_TPU_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinTypeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tpu_Dialect : Dialect {
  let name = "tpu";
  let cppNamespace = "::tpusim::tpu";
  let summary = "TensorCore and SparseCore operations, as Pallas emits them";
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Tpu_Semaphore<string name, string spelling>
    : TypeDef<Tpu_Dialect, name, [MemRefElementTypeInterface]> {
  let mnemonic = spelling;
}
def Tpu_SemaphoreType : Tpu_Semaphore<"Semaphore", "semaphore">;
def Tpu_DmaSemaphoreType : Tpu_Semaphore<"DmaSemaphore", "dma_semaphore">;

class Tpu_Enum<string name, list<string> spellings>
    : I32Enum<name, name, !foreach(i, !range(spellings), I32EnumCase<spellings[i], i>)> {
  let cppNamespace = "::tpusim::tpu";
}
class Tpu_EnumAttr<EnumInfo values, string spelling> : EnumAttr<Tpu_Dialect, values, spelling> {
  let assemblyFormat = "`<` $value `>`";
}

def Tpu_CoreType : Tpu_Enum<"CoreType", ["tc", "sc_scalar_subcore", "sc_vector_subcore"]>;
def Tpu_CoreTypeAttr : Tpu_EnumAttr<Tpu_CoreType, "core_type">;

def Tpu_PipelineMode : Tpu_Enum<"PipelineMode", ["synchronous", "double_buffered"]>;
def Tpu_PipelineModeAttr : Tpu_EnumAttr<Tpu_PipelineMode, "pipeline_mode">;

def Tpu_RevisitMode : Tpu_Enum<"RevisitMode", ["immediate", "any"]>;
def Tpu_RevisitModeAttr : Tpu_EnumAttr<Tpu_RevisitMode, "revisit_mode">;

def Tpu_DimensionSemantics : Tpu_Enum<"DimensionSemantics",
    ["parallel", "arbitrary", "core_parallel", "subcore_parallel"]>;
def Tpu_DimensionSemanticsAttr : Tpu_EnumAttr<Tpu_DimensionSemantics, "dimension_semantics">;

def Tpu_Precision : Tpu_Enum<"Precision", ["bf16", "fp32", "bf16x3", "bf16x9"]>;
def Tpu_PrecisionAttr : Tpu_EnumAttr<Tpu_Precision, "contract_precision">;

def Tpu_ReductionKind : Tpu_Enum<"ReductionKind",
    ["sum", "max", "min", "arg_max", "arg_min", "find_first_set",
     "maxf", "minf", "maxsi", "minsi", "maxui", "minui"]>;
def Tpu_ReductionKindAttr : Tpu_EnumAttr<Tpu_ReductionKind, "reduction_kind">;

def Tpu_PackFormat : Tpu_Enum<"PackFormat", ["compressed", "interleaved"]>;
def Tpu_PackFormatAttr : Tpu_EnumAttr<Tpu_PackFormat, "pack_format">;

def Tpu_MemorySpace : Tpu_Enum<"MemorySpace",
    ["any", "vmem", "smem", "hbm", "cmem", "semaphore_mem", "vmem_shared", "host"]>;
def Tpu_MemorySpaceAttr : AttrDef<Tpu_Dialect, "MemorySpace"> {
  let mnemonic = "memory_space";
  let parameters = (ins "MemorySpace":$value, OptionalParameter<"std::optional<CoreType>">:$core);
  let assemblyFormat = "`<` $value (`,` $core^)? `>`";
}

defvar Axes = ArrayRefParameter<"int64_t">;

def Tpu_ElementWindowAttr : AttrDef<Tpu_Dialect, "ElementWindow"> {
  let summary = "A window whose indices count elements of a padded array, not blocks";
  let mnemonic = "element_window";
  let parameters = (ins Axes:$low, Axes:$high);
  let assemblyFormat = "`<` custom<List>($low) `,` custom<List>($high) `>`";
}

def Tpu_DotDimensionsAttr : AttrDef<Tpu_Dialect, "DotDimensions"> {
  let summary = "The axes of a matmul; `order` holds (side, axis) for each axis of the result";
  let mnemonic = "dot_dimension_numbers";
  let parameters = (ins Axes:$lhs_contracting, Axes:$rhs_contracting, Axes:$lhs_free,
                        Axes:$rhs_free, Axes:$order, Axes:$lhs_batch, Axes:$rhs_batch);
  let assemblyFormat = [{
    `<` custom<List>($lhs_contracting) `,` custom<List>($rhs_contracting) `,`
    custom<List>($lhs_free) `,` custom<List>($rhs_free) `,` custom<List>($order) `,`
    custom<List>($lhs_batch) `,` custom<List>($rhs_batch) `>`
  }];
}

def Tpu_ConvDimensionsAttr : AttrDef<Tpu_Dialect, "ConvDimensions"> {
  let summary = "The axes of a convolution's input, its kernel and its result";
  let mnemonic = "conv_dimension_numbers";
  let parameters = (ins "int64_t":$input_batch, "int64_t":$input_feature, Axes:$input_spatial,
                        "int64_t":$kernel_input, "int64_t":$kernel_output, Axes:$kernel_spatial,
                        "int64_t":$output_batch, "int64_t":$output_feature, Axes:$output_spatial);
  let assemblyFormat = [{
    `<` $input_batch `,` $input_feature `,` custom<List>($input_spatial) `,`
    $kernel_input `,` $kernel_output `,` custom<List>($kernel_spatial) `,`
    $output_batch `,` $output_feature `,` custom<List>($output_spatial) `>`
  }];
}

#endif  // TPUSIM_TPU_BASE_TD
