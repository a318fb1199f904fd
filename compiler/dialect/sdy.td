// Shardy's meshes and shardings, in Shardy's syntax.
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Sdy_Dialect : Dialect {
  let name = "sdy";
  let cppNamespace = "::tpusim::sdy";
  let useDefaultAttributePrinterParser = 1;
}

class Sdy_Attr<string name, string keyword, dag fields> : AttrDef<Sdy_Dialect, name> {
  let mnemonic = keyword;
  let parameters = fields;
  let hasCustomAssemblyFormat = 1;
}

// "x"=4
def Sdy_MeshAxisAttr : Sdy_Attr<"MeshAxis", "mesh_axis", (ins StringRefParameter<>:$name, "int64_t":$size)>;

// <["x"=4, "y"=2], device_ids=[...]>
def Sdy_MeshAttr : Sdy_Attr<"Mesh", "mesh", (ins
    ArrayRefParameter<"MeshAxisAttr">:$axes, ArrayRefParameter<"int64_t">:$device_ids)>;

// "x", or "x":(2)4 for the part of size 4 that follows one of size 2. The whole axis has size 0.
def Sdy_AxisRefAttr : Sdy_Attr<"AxisRef", "axis_ref", (ins
    StringRefParameter<>:$name, "int64_t":$pre_size, "int64_t":$size)>;

// {"x", "y"}, or {"x", ?} if propagation may add axes, or either with a priority such as p1.
def Sdy_DimShardingAttr : Sdy_Attr<"DimSharding", "dimension_sharding", (ins
    ArrayRefParameter<"AxisRefAttr">:$axes, "bool":$is_open, StringRefParameter<>:$priority)>;

// <@mesh, [{"x"}, {}], replicated={"y"}, unreduced={"z"}>. The mesh may also be written in place.
def Sdy_ShardingAttr : Sdy_Attr<"Sharding", "sharding", (ins
    "mlir::Attribute":$mesh, ArrayRefParameter<"DimShardingAttr">:$dims,
    ArrayRefParameter<"AxisRefAttr">:$replicated, ArrayRefParameter<"AxisRefAttr">:$unreduced)>;

// <[<@mesh, [...]>, ...]>
def Sdy_ShardingPerValueAttr : Sdy_Attr<"ShardingPerValue", "sharding_per_value", (ins
    ArrayRefParameter<"ShardingAttr">:$shardings)>;

// {"x", "y"}
def Sdy_ManualAxesAttr : Sdy_Attr<"ManualAxes", "manual_axes", (ins ArrayRefParameter<"AxisRefAttr">:$axes)>;

def Sdy_MeshOp : Op<Sdy_Dialect, "mesh", [Symbol]> {
  let arguments = (ins SymbolNameAttr:$sym_name, Sdy_MeshAttr:$mesh);
  let assemblyFormat = "$sym_name `=` $mesh attr-dict";
}

def Sdy_ShardingGroupOp : Op<Sdy_Dialect, "sharding_group"> {
  let arguments = (ins AnyRankedTensor:$input, I64Attr:$group_id);
  let assemblyFormat = "$input `group_id` `` `=` `` $group_id attr-dict `:` type($input)";
}

def Sdy_ConstantOp : Op<Sdy_Dialect, "constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "attr-dict $value";
}

class Sdy_ShardingOp<string name> : Op<Sdy_Dialect, name, [Pure, AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins AnyRankedTensor:$input, Sdy_ShardingAttr:$sharding);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input $sharding attr-dict `:` type($result)";
}
def Sdy_ShardingConstraintOp : Sdy_ShardingOp<"sharding_constraint">;
def Sdy_ReshardOp : Sdy_ShardingOp<"reshard">;

def Sdy_ManualComputationOp : Op<Sdy_Dialect, "manual_computation", [IsolatedFromAbove, RecursiveMemoryEffects]> {
  let summary = "A `shard_map`: the body sees one device's part of each operand";
  let arguments = (ins Variadic<AnyType>:$inputs, Sdy_ShardingPerValueAttr:$in_shardings,
                       Sdy_ShardingPerValueAttr:$out_shardings, Sdy_ManualAxesAttr:$manual_axes);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `in_shardings` `` `=` `` custom<Shardings>($in_shardings)
    `out_shardings` `` `=` `` custom<Shardings>($out_shardings) `manual_axes` `` `=` `` $manual_axes
    custom<Body>($body) attr-dict `:` functional-type(operands, results)
  }];
}

def Sdy_ReturnOp : Op<Sdy_Dialect, "return", [Pure, Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict $values (`:` type($values)^)?";
}
