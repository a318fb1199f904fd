// Shardy's dialect for programs that span several meshes, in Shardy's syntax.
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Mpmd_Dialect : Dialect {
  let name = "mpmd";
  let cppNamespace = "::tpusim::mpmd";
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let dependentDialects = ["::tpusim::sdy::SdyDialect", "::tpusim::stablehlo::StablehloDialect"];
}

class Mpmd_Attr<string name, string keyword, dag fields> : AttrDef<Mpmd_Dialect, name> {
  let mnemonic = keyword;
  let parameters = fields;
  let hasCustomAssemblyFormat = 1;
}

// <"m1" : <["x"=2]>>
def Mpmd_NamedMeshAttr : Mpmd_Attr<"NamedMesh", "named_mesh", (ins
    "mlir::StringAttr":$name, "sdy::MeshAttr":$mesh)>;

// A function that has one is an MPMD function, and an entry point if it is public.
def Mpmd_TopologyAttr : Mpmd_Attr<"Topology", "topology", (ins ArrayRefParameter<"NamedMeshAttr">:$meshes)> {
  let extraClassDeclaration = [{
    /// Null if there is no such mesh.
    sdy::MeshAttr find(llvm::StringRef name) const;
  }];
}

// <"f"(1)>: the user's name for a computation, and how often autodiff has transposed it.
def Mpmd_UserOriginAttr : Mpmd_Attr<"UserOrigin", "user_origin", (ins
    "mlir::StringAttr":$name, "int64_t":$transposes)>;

// "stage1": why a mesh is in a set.
def Mpmd_OriginAttr : Mpmd_Attr<"Origin", "origin", (ins StringRefParameter<>:$label)>;

// "m1"["stage1", "transfer"]
def Mpmd_MeshWithOriginsAttr : Mpmd_Attr<"MeshWithOrigins", "mesh_with_origins", (ins
    "mlir::StringAttr":$mesh, ArrayRefParameter<"OriginAttr">:$origins)>;

def Mpmd_MeshesWithOriginsAttr : Mpmd_Attr<"MeshesWithOrigins", "meshes_with_origins", (ins
    ArrayRefParameter<"MeshWithOriginsAttr">:$meshes)>;

def Mpmd_Reduction : I32EnumAttr<"Reduction", "how values from several meshes combine", [
    I32EnumAttrCase<"kNone", 0, "none">, I32EnumAttrCase<"kAdd", 1, "add">,
    I32EnumAttrCase<"kMax", 2, "max">, I32EnumAttrCase<"kMin", 3, "min">,
    I32EnumAttrCase<"kMul", 4, "mul">, I32EnumAttrCase<"kOr", 5, "or">,
    I32EnumAttrCase<"kAnd", 6, "and">]> {
  let cppNamespace = "::tpusim::mpmd";
  let genSpecializedAttr = 0;
}
def Mpmd_ReductionAttr : EnumAttr<Mpmd_Dialect, Mpmd_Reduction, "reduction"> {
  let assemblyFormat = "`<` $value `>`";
}

// <"m1", tensor<4x8xf32>, sharding=<...>, memory_kind="pinned_host">. The shape is the global one.
def Mpmd_MeshTensorType : TypeDef<Mpmd_Dialect, "MeshTensor"> {
  let mnemonic = "mesh_tensor";
  let parameters = (ins "mlir::StringAttr":$mesh, "mlir::RankedTensorType":$tensor,
                        "sdy::ShardingAttr":$sharding, "mlir::StringAttr":$memory_kind);
  let hasCustomAssemblyFormat = 1;
}

class Mpmd_Op<string name, list<Trait> traits = []> : Op<Mpmd_Dialect, name, traits>;

class Mpmd_RegionOp<string name, list<Trait> traits> : Mpmd_Op<name, traits # [RecursiveMemoryEffects]> {
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

class Mpmd_CastOp<string name, dag inputs, Type result_type> : Mpmd_Op<name, [Pure]> {
  let arguments = inputs;
  let results = (outs result_type:$result);
  let assemblyFormat = "attr-dict $tensor `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Mpmd_NamedComputationOp : Mpmd_RegionOp<"named_computation", [IsolatedFromAbove]> {
  let summary = "A region with a name, by which the user assigns it to a mesh";
  let arguments = (ins Variadic<AnyType>:$inputs, Mpmd_UserOriginAttr:$origin);
}

def Mpmd_NamedTensorOp : Mpmd_Op<"named_tensor", [Pure, AllTypesMatch<["tensor", "result"]>]> {
  let summary = "Gives a value a name, by which the user may assign it to a mesh";
  let arguments = (ins AnyRankedTensor:$tensor, StrAttr:$name);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$tensor `name` `` `=` `` $name attr-dict `:` type($result)";
}

def Mpmd_BroadcastOp : Mpmd_Op<"broadcast", [Pure, AllTypesMatch<["tensor", "result"]>]> {
  let summary = "Allows a value to be transferred to any mesh";
  let arguments = (ins AnyRankedTensor:$tensor);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict $tensor `:` type($result)";
}

def Mpmd_ReduceOp : Mpmd_Op<"reduce", [Pure]> {
  let summary = "Combines values from several meshes, on any mesh";
  let arguments = (ins Variadic<AnyRankedTensor>:$tensors,
                       DefaultValuedAttr<Mpmd_ReductionAttr, "Reduction::kNone">:$reduction);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "`` $reduction attr-dict $tensors `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Mpmd_CallOp : Mpmd_Op<"call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A call that survives mesh inference; its `call_counter` is the microbatch";
  let arguments = (ins Variadic<AnyType>:$inputs, FlatSymbolRefAttr:$callee);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = "$callee `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
}

def Mpmd_ForOp : Mpmd_RegionOp<"for", [
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "A loop with a fixed count; the last argument of its body is the index";
  let arguments = (ins Variadic<AnyType>:$inputs, UI32Attr:$iterations,
                       OptionalAttr<UI32Attr>:$unroll_factor);
}

def Mpmd_ReturnOp : Mpmd_Op<"return", [Pure, Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict $values (`:` type($values)^)?";
}

def Mpmd_AssignOp : Mpmd_CastOp<"assign",
    (ins AnyRankedTensor:$tensor, OptionalAttr<StrAttr>:$origin), Mpmd_MeshTensorType> {
  let summary = "During import: a tensor is needed on this mesh";
}

def Mpmd_UnassignOp : Mpmd_CastOp<"unassign",
    (ins Mpmd_MeshTensorType:$tensor, OptionalAttr<StrAttr>:$origin), AnyRankedTensor> {
  let summary = "During import: a tensor comes from this mesh";
}

def Mpmd_TransferOp : Mpmd_CastOp<"transfer", (ins Mpmd_MeshTensorType:$tensor), Mpmd_MeshTensorType> {
  let summary = "Copies a tensor to another mesh, sharding or kind of memory";
}

defvar Origins = TypedArrayAttrBase<Mpmd_UserOriginAttr, "origins">;

def Mpmd_FragmentOp : Mpmd_RegionOp<"fragment", [IsolatedFromAbove]> {
  let summary = "A region that runs on one mesh; it has no origin if the compiler inferred it";
  let arguments = (ins Variadic<AnyType>:$inputs, Origins:$origin, StrAttr:$mesh_name,
                       OptionalAttr<I64Attr>:$stage_id);
}

def Mpmd_FragmentCallOp : Mpmd_Op<"fragment_call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A fragment whose body has been moved to a function";
  let arguments = (ins Variadic<AnyType>:$inputs, Origins:$origin, StrAttr:$mesh_name,
                       FlatSymbolRefAttr:$callee);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    `` `<` custom<MeshAndOrigins>($mesh_name, $origin) `>` $callee `(` $inputs `)` attr-dict `:`
    functional-type(operands, results)
  }];
}
