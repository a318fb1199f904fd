// As much of StableHLO as it takes to find the kernels in a module that JAX printed.
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Stablehlo_Dialect : Dialect {
  let name = "stablehlo";
  let cppNamespace = "::tpusim::stablehlo";
  let useDefaultAttributePrinterParser = 1;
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

def Stablehlo_CustomCallOp : Op<Stablehlo_Dialect, "custom_call"> {
  let arguments = (ins Variadic<AnyType>:$inputs, SymbolNameAttr:$call_target_name,
                       OptionalAttr<AnyAttr>:$backend_config,
                       OptionalAttr<TypedArrayAttrBase<Stablehlo_AliasAttr, "aliases">>:$output_operand_aliases);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $call_target_name `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
  }];
}
