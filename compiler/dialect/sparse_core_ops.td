// The operations of the `tpu` dialect that only a SparseCore has. tpu_ops.td includes this.

defvar Mask = VectorOfNonZeroRankOf<[I1]>;
defvar Words = VectorOfNonZeroRankOf<[I32]>;

//===-- Mosaic's -----------------------------------------------------------===//

def Tpu_VectorLoadOp : Tpu_Op<"vector_load", "Loads a vector; with a mask, consecutive elements into the selected lanes",
                              [AttrSizedOperandSegments]> {
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$base, Variadic<Index>:$indices, DenseI32ArrayAttr:$strides,
                       Optional<Mask>:$mask);
  let results = (outs Vec:$result);
  let assemblyFormat = "$base `[` $indices `]` (`masked` $mask^)? attr-dict `:` type($base) `,` type($result) `,` type($mask)";
  let hasVerifier = 1;
}

def Tpu_IndexedLoadOp : Tpu_Op<"vector_load_idx", "Loads each lane from its own index", [AttrSizedOperandSegments]> {
  let arguments = (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$base, Variadic<Words>:$indices, Optional<Mask>:$mask);
  let results = (outs Vec:$value);
  let assemblyFormat = [{
    $base `[` $indices `]` (`masked` $mask^)? attr-dict `:` type($base) `[` type($indices) `]` `,` type($value) `,` type($mask)
  }];
  let hasVerifier = 1;
}

def Tpu_IndexedStoreOp : Tpu_Op<"vector_store_idx", "Stores or adds each lane at its own index", [AttrSizedOperandSegments]> {
  let arguments = (ins Vec:$value, Arg<AnyStaticShapeMemRef, "", [MemWrite]>:$base, Variadic<Words>:$indices,
                       Optional<Mask>:$mask, Flag:$add);
  let assemblyFormat = [{
    $base `[` $indices `]` `,` $value (`masked` $mask^)? attr-dict
    `:` type($base) `[` type($indices) `]` `,` type($value) `,` type($mask)
  }];
  let hasVerifier = 1;
}

def Tpu_WaitPushesOp : Tpu_Op<"wait_pushes", "Waits until the subcore's copies that have no semaphore for their target have landed"> {
  let assemblyFormat = "attr-dict";
}

def Tpu_ScanOp : Tpu_Op<"scan", "Running sums, minima or maxima along the last axis; integers are unsigned",
                        [Pure, SameOperandsAndResultShape]> {
  let arguments = (ins Vec:$input, Tpu_ReductionKindAttr:$kind, Optional<Mask>:$mask);
  let results = (outs Vec:$result);
  let assemblyFormat = "$kind `,` $input (`masked` $mask^)? attr-dict `:` type($input) `,` type($mask) `->` type($result)";
}

def Tpu_ScanCountOp : Tpu_Op<"scan_count", "Counts each value's occurrences so far, and marks its last",
                             [Pure, SameOperandsAndResultShape]> {
  let arguments = (ins Mask:$mask, Vec:$values);
  let results = (outs Mask:$is_last, Words:$counts);
  let assemblyFormat = [{
    `mask` `(` $mask `:` type($mask) `)` `value` `(` $values `:` type($values) `)` attr-dict `:` type(results)
  }];
}

def Tpu_SortOp : Tpu_Op<"sort", "A stable sort by keys, with the unselected lanes last; integers are unsigned",
                        [Pure, SameOperandsAndResultShape, AllTypesMatch<["keys", "sorted_keys"]>,
                         AllTypesMatch<["values", "sorted_values"]>]> {
  let arguments = (ins VectorOfNonZeroRankOf<[I32, F32]>:$keys, Vec:$values, Optional<Mask>:$mask, Flag:$descending);
  let results = (outs Mask:$sorted_mask, Vec:$sorted_keys, Vec:$sorted_values);
  let assemblyFormat = "$keys `,` $values (`masked` $mask^)? attr-dict `:` functional-type(operands, results)";
}

def Tpu_AllReduceOp : Tpu_UnaryOp<"all_reduce", "Gives every lane the count of a mask, or its first set lane", Vec,
                                  [SameOperandsAndResultShape]> {
  let arguments = (ins Mask:$input, I64Attr:$dim, Tpu_ReductionKindAttr:$kind);
  let results = (outs Words:$result);
}

def Tpu_PackOp : Tpu_Op<"pack_subelements", "Narrows two vectors into one: interleaved, or as its two columns",
                        [Pure, SameTypeOperands]> {
  let arguments = (ins Variadic<VectorOfRank<[1]>>:$sources, DenseI32ArrayAttr:$positions, Tpu_PackFormatAttr:$pack_format,
                       Flag:$unsigned_integers);
  let results = (outs Vec:$result);
  let assemblyFormat = "$sources attr-dict `:` type($sources) `->` type($result)";
}

def Tpu_UnpackOp : Tpu_Op<"unpack_subelements", "Its inverse, for one of the two", [Pure]> {
  let arguments = (ins Vec:$source, I32Attr:$index, Tpu_PackFormatAttr:$pack_format,
                       DefaultValuedAttr<BoolAttr, "true">:$integer_extended, Flag:$unsigned_integers);
  let results = (outs VectorOfRank<[1]>:$result);
  let assemblyFormat = "$source `,` $index attr-dict `:` type($source) `->` type($result)";
}

def Tpu_EnqueueIndirectDmaOp : Tpu_Op<"enqueue_indirect_dma", "Starts a gather of rows into VMEM, or a scatter from it"> {
  let arguments = (ins AnyNon0RankedMemRef:$source, AnyNon0RankedMemRef:$target,
                       AnyTypeOf<[MemRefOf<[I32]>, VectorOfRankAndType<[1], [I32]>]>:$offsets, Semaphores:$semaphore,
                       Optional<I32>:$offset_filter, Flag:$add);
  let assemblyFormat = [{
    `source` `(` $source `:` type($source) `)` `target` `(` $target `:` type($target) `)`
    `offsets` `(` $offsets `:` type($offsets) `)` (`offset_filter` `(` $offset_filter^ `)`)?
    `semaphore` `(` $semaphore `:` type($semaphore) `)` attr-dict
  }];
}

def Tpu_WaitIndirectDmaOp : Tpu_Op<"wait_indirect_dma", "Waits for as many bytes as the end in VMEM holds"> {
  let arguments = (ins Semaphores:$semaphore, AnyMemRef:$src, AnyMemRef:$dst);
  let assemblyFormat = [{
    `semaphore` `(` $semaphore `:` type($semaphore) `)` `src` `(` $src `:` type($src) `)`
    `dst` `(` $dst `:` type($dst) `)` attr-dict
  }];
}

def Tpu_FetchAndAddOp : Tpu_Op<"fetch_and_add_sync", "Adds to an element of another subcore's SMEM, and gives its old value"> {
  let arguments = (ins MemRefOf<[I32]>:$base, Variadic<I32>:$indices, I32:$value, I32:$core_id);
  let results = (outs I32:$result);
  let assemblyFormat = "$base `[` $indices `]` `,` $value `,` $core_id attr-dict `:` type($base) `,` type($value) `->` type($result)";
  let hasVerifier = 1;
}

def Tpu_BarrierOp : Tpu_Op<"barrier", "Waits for the other vector subcores of this SparseCore"> {
  let arguments = (ins Index:$barrier_id);
  let assemblyFormat = "`barrier_id` `(` $barrier_id `)` attr-dict";
}

//===-- Ours ---------------------------------------------------------------===//
// `tpu-split-subcore-vectors` makes these. Each is one instruction of isa/instructions.def, and each
// of its vectors is one vreg of a subcore: a single row, with an element for each lane.

defvar Lanes = VectorOfRank<[2]>;

def Tpu_LoadLanesOp : Tpu_Op<"load_lanes", "Loads the first `count` lanes that the mask selects"> {
  let arguments = (ins Arg<AnyNon0RankedMemRef, "", [MemRead]>:$box, Mask:$mask, Optional<Words>:$positions, I32Attr:$count);
  let results = (outs Lanes:$result);
}

def Tpu_StoreLanesOp : Tpu_Op<"store_lanes", "Stores or adds them"> {
  let arguments = (ins Arg<AnyNon0RankedMemRef, "", [MemWrite]>:$box, Lanes:$value, Mask:$mask, Optional<Words>:$positions,
                       I32Attr:$count, UnitAttr:$add);
}

def Tpu_LaneDigitsOp : Tpu_Op<"lane_digits", "Lane l holds hexadecimal digit l", [Pure]> {
  let arguments = (ins I64Attr:$digits);
  let results = (outs VectorOfRankAndType<[2], [I32]>:$result);
}

def Tpu_PermuteLanesOp : Tpu_Op<"permute_lanes", "Each lane takes the one that `numbers` names, modulo their count",
                                [Pure, SameOperandsAndResultShape, AllTypesMatch<["values", "result"]>]> {
  let arguments = (ins Lanes:$values, Words:$numbers);
  let results = (outs Lanes:$result);
}

def Tpu_SortLanesOp : Tpu_Op<"sort_lanes", "The numbers of the lanes in the order of `tpu.sort`",
                             [Pure, SameOperandsAndResultShape]> {
  let arguments = (ins VectorOfRankAndType<[2], [I32, F32]>:$keys, Mask:$mask, UnitAttr:$descending);
  let results = (outs Words:$result);
}
