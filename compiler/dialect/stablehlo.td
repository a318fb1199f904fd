// The StableHLO that JAX prints for kernels and for the models around them, in StableHLO's syntax.
// Elementwise operations differ only in name, so they are rows of a table in stablehlo_elementwise.cc.
// Any other operation, such as a collective, parses in generic form, and counts as having side effects.
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Stablehlo_Dialect : Dialect {
  let name = "stablehlo";
  let cppNamespace = "::tpusim::stablehlo";
  let extraClassDeclaration = [{
    /// An attribute that is not here is kept as text, so that the error names its operation's line.
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser& parser, ::mlir::Type type) const override;
    void printAttribute(::mlir::Attribute attribute, ::mlir::DialectAsmPrinter& printer) const override;
  }];
  let useDefaultTypePrinterParser = 1;
  let isExtensible = 1;
  let hasOperationInterfaceFallback = 1;
}

def Stablehlo_TokenType : TypeDef<Stablehlo_Dialect, "Token"> { let mnemonic = "token"; }

class Stablehlo_Enum<string name, list<string> cases>
    : I32EnumAttr<name, name, !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::tpusim::stablehlo";
  let genSpecializedAttr = 0;
}
def Stablehlo_Direction : Stablehlo_Enum<"Direction", ["EQ", "NE", "GE", "GT", "LE", "LT"]>;
def Stablehlo_Ordering
    : Stablehlo_Enum<"Ordering", ["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]>;
def Stablehlo_Precision : Stablehlo_Enum<"Precision", ["DEFAULT", "HIGH", "HIGHEST"]>;
def Stablehlo_DirectionAttr : EnumAttr<Stablehlo_Dialect, Stablehlo_Direction, "comparison_direction">;
def Stablehlo_OrderingAttr : EnumAttr<Stablehlo_Dialect, Stablehlo_Ordering, "comparison_type">;
def Stablehlo_PrecisionAttr : EnumAttr<Stablehlo_Dialect, Stablehlo_Precision, "precision">;

def Axes : OptionalArrayRefParameter<"int64_t"> {
  let parser = "::tpusim::stablehlo::parseAxes($_parser)";
  let printer = "::tpusim::printList($_printer, $_self)";
}
def Axis : DefaultValuedParameter<"int64_t", "0">;

class Stablehlo_Struct<string name, string keyword, dag fields> : AttrDef<Stablehlo_Dialect, name> {
  let mnemonic = keyword;
  let parameters = fields;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Stablehlo_AliasAttr : AttrDef<Stablehlo_Dialect, "Alias"> {
  let mnemonic = "output_operand_alias";
  let parameters = (ins ArrayRefParameter<"int64_t">:$output, "int64_t":$operand,
                        ArrayRefParameter<"int64_t">:$within_operand);
  let assemblyFormat = [{
    `<` `output_tuple_indices` `=` custom<List>($output) `,` `operand_index` `=` $operand `,`
    `operand_tuple_indices` `=` custom<List>($within_operand) `>`
  }];
}
def Stablehlo_ChannelAttr
    : Stablehlo_Struct<"Channel", "channel_handle", (ins "int64_t":$handle, "int64_t":$type)>;
def Stablehlo_AxisNameAttr : Stablehlo_Struct<"AxisName", "axis_ref", (ins "mlir::StringAttr":$name)>;
def Stablehlo_MeshGroupsAttr : Stablehlo_Struct<"MeshGroups", "replica_group_mesh_axes", (ins
    "mlir::FlatSymbolRefAttr":$mesh, "mlir::ArrayAttr":$axes)>;
def Stablehlo_DotAxesAttr : Stablehlo_Struct<"DotAxes", "dot", (ins
    Axes:$lhs_batching_dimensions, Axes:$rhs_batching_dimensions,
    Axes:$lhs_contracting_dimensions, Axes:$rhs_contracting_dimensions)>;
def Stablehlo_DotAlgorithmAttr : Stablehlo_Struct<"DotAlgorithm", "dot_algorithm", (ins
    "mlir::Type":$lhs_precision_type, "mlir::Type":$rhs_precision_type,
    "mlir::Type":$accumulation_type, "int64_t":$lhs_component_count, "int64_t":$rhs_component_count,
    "int64_t":$num_primitive_operations, "bool":$allow_imprecise_accumulation)>;
def Stablehlo_GatherAxesAttr : Stablehlo_Struct<"GatherAxes", "gather", (ins
    Axes:$offset_dims, Axes:$collapsed_slice_dims, Axes:$operand_batching_dims,
    Axes:$start_indices_batching_dims, Axes:$start_index_map, Axis:$index_vector_dim)>;
def Stablehlo_ScatterAxesAttr : Stablehlo_Struct<"ScatterAxes", "scatter", (ins
    Axes:$update_window_dims, Axes:$inserted_window_dims, Axes:$input_batching_dims,
    Axes:$scatter_indices_batching_dims, Axes:$scatter_dims_to_operand_dims, Axis:$index_vector_dim)>;

// <[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>. Each list has the place of the batch (or the kernel's
// output features), then of the features (its input features), and then of each spatial axis.
def Stablehlo_ConvAxesAttr : AttrDef<Stablehlo_Dialect, "ConvAxes"> {
  let mnemonic = "conv";
  let parameters = (ins ArrayRefParameter<"int64_t">:$input, ArrayRefParameter<"int64_t">:$kernel,
                        ArrayRefParameter<"int64_t">:$output);
  let assemblyFormat = "`<` custom<ConvAxes>($input, $kernel, $output) `>`";
}

class Stablehlo_Op<string name, list<Trait> traits = []> : Op<Stablehlo_Dialect, name, traits>;

// A pure function of tensors with one result, whose verifier checks that result's shape.
class Stablehlo_TensorOp<string name, dag inputs, string format> : Stablehlo_Op<name, [Pure]> {
  let arguments = inputs;
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = format # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}
defvar Array = AnyStaticShapeTensor;
defvar Precisions = OptionalAttr<TypedArrayAttrBase<Stablehlo_PrecisionAttr, "precisions">>;

def Stablehlo_ConstantOp : Stablehlo_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs Array:$result);
  let assemblyFormat = "attr-dict $value";
}

def Stablehlo_IotaOp : Stablehlo_TensorOp<"iota", (ins I64Attr:$iota_dimension), ""> {
  let assemblyFormat = "`dim` `=` $iota_dimension attr-dict `:` type($result)";
}

def Stablehlo_CompareOp : Stablehlo_TensorOp<"compare",
    (ins Array:$lhs, Array:$rhs, Stablehlo_DirectionAttr:$comparison_direction,
         OptionalAttr<Stablehlo_OrderingAttr>:$compare_type),
    "$comparison_direction `,` $lhs `,` $rhs (`,` $compare_type^)?">;

def Stablehlo_ReducePrecisionOp : Stablehlo_Op<"reduce_precision",
    [Pure, AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins Array:$input, I32Attr:$exponent_bits, I32Attr:$mantissa_bits);
  let results = (outs Array:$result);
  let assemblyFormat = [{
    $input `,` `format` `=` custom<FloatFormat>($exponent_bits, $mantissa_bits) attr-dict `:` type($result)
  }];
}

def Stablehlo_BroadcastInDimOp : Stablehlo_TensorOp<"broadcast_in_dim",
    (ins Array:$input, DenseI64ArrayAttr:$broadcast_dimensions),
    "$input `,` `dims` `=` $broadcast_dimensions">;

def Stablehlo_ReshapeOp : Stablehlo_TensorOp<"reshape", (ins Array:$input), "$input">;

def Stablehlo_TransposeOp : Stablehlo_TensorOp<"transpose",
    (ins Array:$input, DenseI64ArrayAttr:$permutation), "$input `,` `dims` `=` $permutation">;

def Stablehlo_ReverseOp : Stablehlo_Op<"reverse", [Pure, AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins Array:$input, DenseI64ArrayAttr:$dimensions);
  let results = (outs Array:$result);
  let assemblyFormat = "$input `,` `dims` `=` $dimensions attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Stablehlo_SliceOp : Stablehlo_TensorOp<"slice",
    (ins Array:$input, DenseI64ArrayAttr:$start_indices, DenseI64ArrayAttr:$limit_indices,
         DenseI64ArrayAttr:$strides),
    "$input custom<Ranges>($start_indices, $limit_indices, $strides)">;

def Stablehlo_ConcatenateOp : Stablehlo_TensorOp<"concatenate",
    (ins Variadic<Array>:$inputs, I64Attr:$dimension),
    "custom<CommaTerminated>($inputs) `dim` `=` $dimension">;

def Stablehlo_PadOp : Stablehlo_TensorOp<"pad",
    (ins Array:$input, Array:$padding_value, DenseI64ArrayAttr:$edge_padding_low,
         DenseI64ArrayAttr:$edge_padding_high, DenseI64ArrayAttr:$interior_padding),
    [{ $input `,` $padding_value `,` `low` `=` $edge_padding_low `,` `high` `=` $edge_padding_high `,`
       `interior` `=` $interior_padding }]>;

def Stablehlo_DynamicSliceOp : Stablehlo_TensorOp<"dynamic_slice",
    (ins Array:$input, Variadic<Array>:$starts, DenseI64ArrayAttr:$slice_sizes),
    "$input `,` custom<CommaTerminated>($starts) `sizes` `=` $slice_sizes">;

def Stablehlo_DynamicUpdateSliceOp : Stablehlo_TensorOp<"dynamic_update_slice",
    (ins Array:$input, Array:$update, Variadic<Array>:$starts), "operands">;

def Stablehlo_DotOp : Stablehlo_TensorOp<"dot",
    (ins Array:$lhs, Array:$rhs, Precisions:$precision_config,
         OptionalAttr<Stablehlo_DotAlgorithmAttr>:$algorithm),
    "$lhs `,` $rhs `` custom<Precision>($precision_config, $algorithm)">;

def Stablehlo_DotGeneralOp : Stablehlo_TensorOp<"dot_general",
    (ins Array:$lhs, Array:$rhs, Stablehlo_DotAxesAttr:$dot_dimension_numbers,
         Precisions:$precision_config, OptionalAttr<Stablehlo_DotAlgorithmAttr>:$algorithm),
    [{ $lhs `,` $rhs `,` custom<DotAxes>($dot_dimension_numbers) ``
       custom<Precision>($precision_config, $algorithm) }]>;

def Stablehlo_GatherOp : Stablehlo_Op<"gather", [Pure]> {
  let arguments = (ins Array:$input, Array:$indices, Stablehlo_GatherAxesAttr:$dimension_numbers,
                       DenseI64ArrayAttr:$slice_sizes, OptionalAttr<BoolAttr>:$indices_are_sorted);
  let results = (outs Array:$result);
  let hasVerifier = 1;
}

def Stablehlo_ScatterOp : Stablehlo_Op<"scatter", [RecursiveMemoryEffects]> {
  let arguments = (ins Variadic<Array>:$inputs, Stablehlo_ScatterAxesAttr:$scatter_dimension_numbers,
                       OptionalAttr<BoolAttr>:$indices_are_sorted,
                       OptionalAttr<BoolAttr>:$unique_indices);
  let results = (outs Variadic<Array>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let hasVerifier = 1;
}

def Stablehlo_ReduceOp : Stablehlo_Op<"reduce", [RecursiveMemoryEffects, SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Array>:$inputs, Variadic<Array>:$inits, DenseI64ArrayAttr:$dimensions);
  let results = (outs Variadic<Array>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

defvar Steps = OptionalAttr<DenseI64ArrayAttr>;
defvar Pairs = OptionalAttr<I64ElementsAttr>;

def Stablehlo_ConvolutionOp : Stablehlo_Op<"convolution", [Pure]> {
  let arguments = (ins Array:$lhs, Array:$rhs, Steps:$window_strides, Pairs:$padding, Steps:$lhs_dilation,
                       Steps:$rhs_dilation, OptionalAttr<DenseBoolArrayAttr>:$window_reversal,
                       Stablehlo_ConvAxesAttr:$dimension_numbers, I64Attr:$feature_group_count,
                       I64Attr:$batch_group_count, Precisions:$precision_config);
  let results = (outs Array:$result);
  let assemblyFormat = [{
    `(` operands `)` `dim_numbers` `=` custom<BareConvAxes>($dimension_numbers) `,` `window` `=`
    custom<Window>($window_strides, $padding, $lhs_dilation, $rhs_dilation, $window_reversal)
    attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Stablehlo_ReduceWindowOp
    : Stablehlo_Op<"reduce_window", [RecursiveMemoryEffects, SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Array>:$inputs, Variadic<Array>:$inits, DenseI64ArrayAttr:$window_dimensions,
                       Steps:$window_strides, Steps:$base_dilations, Steps:$window_dilations, Pairs:$padding);
  let results = (outs Variadic<Array>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let hasVerifier = 1;
}

def Stablehlo_SelectAndScatterOp : Stablehlo_Op<"select_and_scatter", [RecursiveMemoryEffects]> {
  let arguments = (ins Array:$input, Array:$source, Array:$init, DenseI64ArrayAttr:$window_dimensions,
                       Steps:$window_strides, Pairs:$padding);
  let results = (outs Array:$result);
  let regions = (region SizedRegion<1>:$select, SizedRegion<1>:$scatter);
  let hasVerifier = 1;
}

def Stablehlo_SortOp : Stablehlo_Op<"sort", [RecursiveMemoryEffects]> {
  let arguments = (ins Variadic<Array>:$inputs, DefaultValuedOptionalAttr<I64Attr, "-1">:$dimension,
                       OptionalAttr<BoolAttr>:$is_stable);
  let results = (outs Variadic<Array>:$outputs);
  let regions = (region SizedRegion<1>:$comparator);
  let hasVerifier = 1;
}

def Stablehlo_CompositeOp : Stablehlo_Op<"composite"> {
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$name, FlatSymbolRefAttr:$decomposition);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = "$name $inputs attr-dict `:` functional-type(operands, results)";
}

class Stablehlo_IdOp<string name> : Stablehlo_Op<name, [Pure]> {
  let results = (outs 0DTensorOf<[UI32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}
def Stablehlo_PartitionIdOp : Stablehlo_IdOp<"partition_id">;
def Stablehlo_ReplicaIdOp : Stablehlo_IdOp<"replica_id">;

def Stablehlo_WhileOp : Stablehlo_Op<"while", [RecursiveMemoryEffects]> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$cond, SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
}

def Stablehlo_CaseOp : Stablehlo_Op<"case", [RecursiveMemoryEffects]> {
  let arguments = (ins Array:$index);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
}

def Stablehlo_ReturnOp : Stablehlo_Op<"return", [Pure, Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict (`:` type($values)^)?";
}

def Stablehlo_BarrierOp : Stablehlo_Op<"optimization_barrier", [Pure]> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = "attr-dict $inputs `:` custom<Pairwise>(type($inputs), type($outputs))";
}

def Stablehlo_CreateTokenOp : Stablehlo_Op<"create_token", [Pure]> {
  let results = (outs Stablehlo_TokenType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Stablehlo_CustomCallOp : Stablehlo_Op<"custom_call",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let arguments = (ins Variadic<AnyType>:$inputs, SymbolNameAttr:$call_target_name,
                       OptionalAttr<AnyAttr>:$backend_config,
                       OptionalAttr<TypedArrayAttrBase<Stablehlo_AliasAttr, "aliases">>:$output_operand_aliases,
                       OptionalAttr<FlatSymbolRefArrayAttr>:$called_computations);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $call_target_name `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
  }];
}
