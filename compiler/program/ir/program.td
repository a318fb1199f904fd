// The operations that the program compiler adds to StableHLO. The first four stand beside its
// slices inside fusions; the next four have kernels of their own.
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Program_Dialect : Dialect {
  let name = "program";
  let cppNamespace = "::tpusim::program";
}

class Program_Op<string mnemonic, string meaning, list<Trait> traits = [Pure]>
    : Op<Program_Dialect, mnemonic, traits> {
  let summary = meaning;
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
class Program_RegionOp<string mnemonic, string meaning>
    : Program_Op<mnemonic, meaning, [RecursiveMemoryEffects, IsolatedFromAbove]> {
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "operands attr-dict-with-keyword `:` functional-type(operands, results) $body";
}

defvar Array = AnyStaticShapeTensor;
defvar Matrix = Type<And<[AnyStaticShapeTensor.predicate, HasAnyRankOfPred<[2]>]>, "a matrix",
                     "::mlir::RankedTensorType">;
defvar Indices = StaticShapeTensorOf<[I32]>;

def Program_EmptyOp : Program_Op<"empty", "An array whose elements do not matter"> {
  let results = (outs Array:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Program_WindowsOp : Program_Op<"windows", "result[i..., j...] = input[i * strides + j * dilations]"> {
  let arguments = (ins Array:$input, DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations);
  let results = (outs Array:$result);
}

def Program_SlabsOp : Program_Op<"slabs", "result[t, r, ...] = input[starts[t] + r, ...]"> {
  let description = [{ A start is clamped to the input. Rows past its end are garbage. }];
  let arguments = (ins Array:$input, Indices:$starts);
  let results = (outs Array:$result);
}

def Program_PutSlabsOp : Program_Op<"put_slabs", "result[starts[t] + r, ...] = slabs[t, r, ...], in the order of t"> {
  let description = [{ Rows past the end of the result are dropped. }];
  let arguments = (ins Array:$slabs, Indices:$starts);
  let results = (outs Array:$result);
}

def Program_GatherRowsOp : Program_Op<"gather_rows", "result[i] = table[indices[i]]"> {
  let arguments = (ins Matrix:$table, Indices:$indices);
  let results = (outs Matrix:$result);
}

def Program_ScatterRowsOp : Program_RegionOp<"scatter_rows",
    "table[indices[i]] = body(table[indices[i]], updates[i]) in place, where the index is not negative"> {
  let arguments = (ins Matrix:$table, Indices:$indices, Matrix:$updates);
  let results = (outs Matrix:$result);
}

def Program_SortRowsOp : Program_RegionOp<"sort_rows", "Sorts the first `length` elements of each row, stably"> {
  let description = [{ The rows are as long as a power of two, and together fill whole vregs. }];
  let arguments = (ins Variadic<Matrix>:$inputs, I64Attr:$length);
  let results = (outs Variadic<Matrix>:$outputs);
}

def Program_Collective : I32EnumAttr<"Collective", "kind of collective", [
    I32EnumAttrCase<"AllGather", 0, "all_gather">, I32EnumAttrCase<"ReduceScatter", 1, "reduce_scatter">,
    I32EnumAttrCase<"AllReduce", 2, "all_reduce">, I32EnumAttrCase<"AllToAll", 3, "all_to_all">,
    I32EnumAttrCase<"Permute", 4, "collective_permute">]> {
  let cppNamespace = "::tpusim::program";
}

def Program_CollectiveOp : Program_Op<"collective", "An exchange within each row of `groups`"> {
  let description = [{
    An array that has a piece for each member of the group has those along its first axis. For a
    permute, each row is a source and a target. `combiner` names an elementwise operation.
  }];
  let arguments = (ins Array:$input, Program_Collective:$kind, I64ElementsAttr:$groups,
                       OptionalAttr<StrAttr>:$combiner);
  let results = (outs Array:$result);
  let assemblyFormat = "$kind operands attr-dict `:` functional-type(operands, results)";
}

def Program_PerDeviceOp : Program_Op<"per_device", "A constant: each device gets its own slice of the first axis"> {
  let arguments = (ins AnyIntElementsAttr:$values);
  let results = (outs Array:$result);
  let assemblyFormat = "$values attr-dict `->` type($result)";
}

def Program_FusionOp : Program_RegionOp<"fusion", "What one kernel computes. Its last operation is its root"> {
  let arguments = (ins Variadic<Array>:$inputs);
  let results = (outs Variadic<Array>:$outputs);
}

def Program_LaunchOp : Program_Op<"launch", "Runs the fastest of some modules, each of which holds one kernel", []> {
  let description = [{ A kernel may see an array in any shape that has the same elements. }];
  let arguments = (ins FlatSymbolRefArrayAttr:$kernels, Variadic<Array>:$inputs);
  let results = (outs Variadic<Array>:$outputs);
  let assemblyFormat = "$kernels `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
}

def Program_FragmentOp : Program_Op<"fragment", "Part of an MPMD program, which runs on one mesh",
                                    [IsolatedFromAbove]> {
  let arguments = (ins Variadic<Array>:$inputs, StrAttr:$name, I64Attr:$mesh, I64Attr:$microbatch,
                       BoolAttr:$is_backward);
  let results = (outs Variadic<Array>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "operands attr-dict-with-keyword `:` functional-type(operands, results) $body";
}

def Program_TransferOp : Program_Op<"transfer", "The same array on another mesh", []> {
  let arguments = (ins Array:$input, I64Attr:$mesh);
  let results = (outs Array:$result);
}
