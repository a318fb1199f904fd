// The operations of the `tpu` dialect. Mosaic's keep their operand order and text form, so that a
// module which JAX printed parses unchanged. Mosaic has more; those reach the lowering as unknown
// operations, and it reports them as gaps.
include "compiler/dialect/tpu_base.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tpu_Op<string mnemonic, string meaning, list<Trait> traits = []>
    : Op<Tpu_Dialect, mnemonic, traits> {
  let summary = meaning;
}

defvar Vec = AnyVectorOfNonZeroRank;
defvar Semaphores = MemRefOf<[Tpu_SemaphoreType, Tpu_DmaSemaphoreType]>;
defvar Flag = DefaultValuedAttr<BoolAttr, "false">;

class Tpu_UnaryOp<string mnemonic, string meaning, Type type, list<Trait> traits = []>
    : Tpu_Op<mnemonic, meaning, traits # [Pure]> {
  let arguments = (ins type:$input);
  let results = (outs type:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

//===-- References ---------------------------------------------------------===//

def Tpu_SliceOp : Tpu_Op<"memref_slice", "A window of a reference", [Pure, AttrSizedOperandSegments]> {
  let arguments = (ins AnyMemRef:$input, Variadic<I32>:$starts, Variadic<I32>:$sizes);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    $input `[` $starts `]` (`<` $sizes^ `>`)? attr-dict `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tpu_SqueezeOp : Tpu_UnaryOp<"memref_squeeze", "Drops axes of size 1", AnyMemRef> {
  let hasVerifier = 1;
}

def Tpu_RefReshapeOp : Tpu_UnaryOp<"memref_reshape", "The same memory in another shape", AnyMemRef> {
  let hasVerifier = 1;
}

def Tpu_RefBitcastOp : Tpu_UnaryOp<"memref_bitcast", "The same memory; a new width rescales the rows", AnyMemRef> {
  let hasVerifier = 1;
}

def Tpu_RefPadOp : Tpu_UnaryOp<"memref_pad", "The same memory, with some of the padding of its last tiles",
                               AnyStaticShapeMemRef, [SameOperandsAndResultElementType, AllRanksMatch<["input", "result"]>]>;

def Tpu_MemorySpaceIsOp : Tpu_Op<"memref_memory_space_is", "Whether XLA has put an `any` reference in that memory", [Pure]> {
  let arguments = (ins AnyMemRef:$source, Tpu_MemorySpaceAttr:$memory_space);
  let results = (outs I1:$result);
}

def Tpu_AllocaUnionOp : Tpu_Op<"alloca_union", "Scoped buffers in groups, of which one at a time has the memory"> {
  let arguments = (ins DenseI32ArrayAttr:$group_sizes);
  let results = (outs Variadic<AnyStaticShapeMemRef>:$results);
}

def Tpu_VectorStoreOp : Tpu_Op<"vector_store", "Stores a vector where `mask` is set", [AttrSizedOperandSegments]> {
  let arguments = (ins Vec:$value, Arg<AnyMemRef, "", [MemWrite]>:$base, Variadic<Index>:$indices,
                       DenseI32ArrayAttr:$strides, Optional<VectorOfNonZeroRankOf<[I1]>>:$mask, Flag:$add);
  let assemblyFormat = [{
    $base `[` $indices `]` `,` $value (`masked` $mask^)? attr-dict
    `:` type($base) `,` type($value) `,` type($mask)
  }];
  let hasVerifier = 1;
}

def Tpu_StridedLoadOp : Tpu_Op<"strided_load", "Loads with a stride on each axis"> {
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$base, Variadic<Index>:$indices, DenseI32ArrayAttr:$strides);
  let results = (outs Vec:$result);
  let assemblyFormat = "$base `[` $indices `]` attr-dict `:` type($base) `,` type($result)";
  let hasVerifier = 1;
}

def Tpu_StridedStoreOp : Tpu_Op<"strided_store", "Stores with a stride on each axis"> {
  let arguments = (ins Vec:$value, Arg<AnyMemRef, "", [MemWrite]>:$base, Variadic<Index>:$indices,
                       DenseI32ArrayAttr:$strides);
  let assemblyFormat = "$base `[` $indices `]` `,` $value attr-dict `:` type($base) `,` type($value)";
  let hasVerifier = 1;
}

def Tpu_LoadOp : Tpu_Op<"load", "Loads one vreg, from every `sublane_stride`th row"> {
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$base, Variadic<Index>:$indices,
                       DenseBoolArrayAttr:$sublane_mask,
                       DefaultValuedAttr<I32Attr, "1">:$sublane_stride);
  let results = (outs VectorOfRank<[2]>:$result);
  let assemblyFormat = [{
    $base `[` $indices `]` `sublanes` $sublane_mask (`sublane_stride` $sublane_stride^)? attr-dict
    `:` type($base) `,` type($result)
  }];
  let hasVerifier = 1;
}

def Tpu_StoreOp : Tpu_Op<"store", "Stores one vreg likewise", [AttrSizedOperandSegments]> {
  let arguments = (ins VectorOfRank<[2]>:$value, Arg<AnyMemRef, "", [MemWrite]>:$base,
                       Variadic<Index>:$indices, DenseBoolArrayAttr:$sublane_mask,
                       Optional<VectorOfRankAndType<[2], [I1]>>:$mask,
                       DefaultValuedAttr<I32Attr, "1">:$sublane_stride, Flag:$add);
  let assemblyFormat = [{
    $base `[` $indices `]` `,` $value (`masked` $mask^)? `sublanes` $sublane_mask
    (`sublane_stride` $sublane_stride^)? attr-dict `:` type($base) `,` type($value) `,` type($mask)
  }];
  let hasVerifier = 1;
}

def Tpu_AssumeMultipleOp : Tpu_Op<"assume_multiple", "Its operand, promised to be a multiple",
                                  [Pure, SameOperandsAndResultType]> {
  let arguments = (ins AnySignlessIntegerOrIndex:$value, ConfinedAttr<I32Attr, [IntPositive]>:$multiple);
  let results = (outs AnySignlessIntegerOrIndex:$result);
  let assemblyFormat = "$value `,` $multiple attr-dict `:` type($result)";
}

//===-- Vectors ------------------------------------------------------------===//

def Tpu_MatmulOp : Tpu_Op<"matmul", "acc + lhs x rhs", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let arguments = (ins Vec:$lhs, Vec:$rhs, Vec:$acc, Flag:$transpose_lhs, Flag:$transpose_rhs,
                       OptionalAttr<Tpu_PrecisionAttr>:$precision,
                       OptionalAttr<Tpu_DotDimensionsAttr>:$dimension_numbers, Flag:$transpose_lhs_hint);
  let results = (outs Vec:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $acc attr-dict `:` type($lhs) `,` type($rhs) `,` type($acc) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// `dimension_numbers`, or what the two transpose flags of older kernels amount to.
    DotDimensionsAttr getDimensions();
  }];
  let hasVerifier = 1;
}

def Tpu_PushRhsOp : Tpu_Op<"matmul_push_rhs", "Puts weights in a staging register of one MXU"> {
  let arguments = (ins VectorOfRank<[2]>:$rhs, I32Attr:$mxu_index,
                       DefaultValuedAttr<I32Attr, "0">:$staging_register, Flag:$transpose);
  let assemblyFormat = "$rhs attr-dict `:` type($rhs)";
}

def Tpu_AccumulateLhsOp : Tpu_Op<"matmul_acc_lhs", "Adds lhs x weights to the accumulators from `acc` on"> {
  let arguments = (ins I32Attr:$acc, VectorOfRank<[2]>:$lhs, I32Attr:$mxu_index,
                       OptionalAttr<I32Attr>:$load_staged_rhs);
  let assemblyFormat = "$acc `,` $lhs attr-dict `:` type($lhs)";
}

def Tpu_PopSumsOp : Tpu_Op<"matmul_pop", "Takes the accumulators from `acc` on, and clears them"> {
  let arguments = (ins I32Attr:$acc, I32Attr:$mxu_index);
  let results = (outs VectorOfRankAndType<[2], [F32, I32]>:$result);
  let assemblyFormat = "$acc attr-dict `:` type($result)";
}

def Tpu_QueueLhsOp : Tpu_Op<"matmul_lhs_fifo", "Queues lhs x weights, on an MXU without accumulators"> {
  let arguments = (ins VectorOfRank<[2]>:$lhs, I32Attr:$mxu_index, OptionalAttr<I32Attr>:$load_staged_rhs);
  let assemblyFormat = "$lhs attr-dict `:` type($lhs)";
}

def Tpu_PopQueuedOp : Tpu_Op<"matmul_pop_fifo", "Takes the oldest rows out of that queue"> {
  let arguments = (ins I32Attr:$mxu_index);
  let results = (outs VectorOfRankAndType<[2], [F32, I32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tpu_ConvOp : Tpu_Op<"conv", "acc + a convolution, with the attributes of XLA's", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let arguments = (ins Vec:$lhs, Vec:$rhs, Vec:$acc, Tpu_ConvDimensionsAttr:$dimension_numbers,
                       DenseI64ArrayAttr:$window_strides, DenseI64ArrayAttr:$padding,
                       DenseI64ArrayAttr:$lhs_dilation, DenseI64ArrayAttr:$rhs_dilation,
                       DenseBoolArrayAttr:$window_reversal,
                       DefaultValuedAttr<I64Attr, "1">:$feature_group_count,
                       DefaultValuedAttr<I64Attr, "1">:$batch_group_count,
                       OptionalAttr<Tpu_PrecisionAttr>:$precision);
  let results = (outs Vec:$result);
}

def Tpu_RepeatOp : Tpu_UnaryOp<"repeat", "Joins copies of a vector along an axis", Vec> {
  let arguments = (ins Vec:$input, I32Attr:$dimension, I32Attr:$times);
  let assemblyFormat = "$input `,` $dimension `x` $times attr-dict `:` type($input) `->` type($result)";
}

def Tpu_ReducePrecisionOp : Tpu_UnaryOp<"reduce_precision", "Rounds to a narrower format, and keeps the type",
                                        AnyType, [SameOperandsAndResultType]> {
  let arguments = (ins AnyType:$input, ConfinedAttr<I32Attr, [IntPositive]>:$exponent_bits,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$mantissa_bits);
}

def Tpu_GatherOp : Tpu_Op<"dynamic_gather", "Picks along `dimensions`, by indices modulo their size",
    [Pure, AllShapesMatch<["indices", "result"]>, AllElementTypesMatch<["source", "result"]>]> {
  let arguments = (ins Vec:$source, VectorOfNonZeroRankOf<[AnyInteger]>:$indices, DenseI32ArrayAttr:$dimensions);
  let results = (outs Vec:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` `in` $dimensions attr-dict `:` type($source) `,` type($indices) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tpu_TransposeOp : Tpu_Op<"transpose", "Axis i of the result is axis `permutation[i]`",
                             [Pure, SameOperandsAndResultElementType]> {
  let arguments = (ins Vec:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs Vec:$result);
  let assemblyFormat = "$input `,` $permutation attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Tpu_ConcatenateOp : Tpu_Op<"concatenate", "Joins vectors along an axis",
                               [Pure, SameOperandsAndResultElementType]> {
  let arguments = (ins Variadic<Vec>:$sources, I32Attr:$dimension);
  let results = (outs Vec:$result);
  let assemblyFormat = "$sources `in` $dimension attr-dict `:` type($sources) `->` type($result)";
  let hasVerifier = 1;
}

def Tpu_RotateOp : Tpu_Op<"dynamic_rotate", "Shifts cyclically along an axis",
                          [Pure, AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins Vec:$value, I32:$amount, SI32Attr:$dimension, OptionalAttr<SI32Attr>:$stride,
                       OptionalAttr<SI32Attr>:$stride_dimension);
  let results = (outs Vec:$result);
  let assemblyFormat = [{
    $value `by` $amount `dim` $dimension attr-dict `:` type($value) `,` type($amount) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tpu_BitcastOp : Tpu_UnaryOp<"bitcast", "Reinterprets words; a new width rescales the rows", Vec> {
  let hasVerifier = 1;
}

def Tpu_IotaOp : Tpu_Op<"iota", "Counts along `dimensions`, taken as one row-major axis", [Pure]> {
  let arguments = (ins DenseI32ArrayAttr:$dimensions);
  let results = (outs VectorOfNonZeroRankOf<[AnyInteger, Index]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tpu_ReduceIndexOp : Tpu_UnaryOp<"reduce_index", "argmax or argmin along an axis", Vec> {
  let arguments = (ins Vec:$input, I32Attr:$axis, Tpu_ReductionKindAttr:$kind);
  let hasVerifier = 1;
}

def Tpu_ReciprocalOp : Tpu_UnaryOp<"reciprocal", "1 / x; with `approx`, the EUP's answer unrefined",
                                   Vec, [SameOperandsAndResultType, Elementwise]> {
  let arguments = (ins Vec:$input, Flag:$approx, DefaultValuedAttr<BoolAttr, "true">:$full_range);
}

def Tpu_WeirdOp : Tpu_UnaryOp<"weird", "True for infinity and NaN", AnyType, [Elementwise]>;

def Tpu_PackFieldsOp : Tpu_Op<"pack_elementwise", "Narrows each source into a field of an integer, the first lowest",
                              [Pure, SameTypeOperands, Elementwise]> {
  let arguments = (ins Variadic<VectorOfNonZeroRankOf<[F32, AnyInteger]>>:$sources, TypeAttr:$target_type);
  let results = (outs VectorOfNonZeroRankOf<[AnyInteger]>:$result);
  let assemblyFormat = "$sources attr-dict `:` type($sources) `->` type($result)";
  let hasVerifier = 1;
}

def Tpu_UnpackFieldOp : Tpu_Op<"unpack_elementwise", "Widens one field of each integer", [Pure, Elementwise]> {
  let arguments = (ins VectorOfNonZeroRankOf<[AnyInteger]>:$source, TypeAttr:$source_type, I32Attr:$index);
  let results = (outs VectorOfNonZeroRankOf<[F32, AnyInteger]>:$result);
  let assemblyFormat = "$source `,` $index attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tpu_StochasticConvertOp : Tpu_Op<"stochastic_convert", "Narrows f32, rounding up or down by the random bits",
                                     [Pure, SameOperandsAndResultShape]> {
  let arguments = (ins VectorOfNonZeroRankOf<[F32]>:$input, VectorOfNonZeroRankOf<[I32]>:$random);
  let results = (outs VectorOfNonZeroRankOf<[AnyFloat, I<4>]>:$result);
  let assemblyFormat = "$input `,` $random attr-dict `:` type($input) `,` type($random) `->` type($result)";
}

def Tpu_SeedOp : Tpu_Op<"prng_set_seed_32", "Seeds the core's generator"> {
  let arguments = (ins Variadic<I32>:$seeds);
}

def Tpu_RandomBitsOp : Tpu_Op<"prng_random_bits", "Draws from the core's generator"> {
  let results = (outs VectorOfNonZeroRankOf<[I32]>:$result);
}

//===-- Copies and semaphores ----------------------------------------------===//

def Tpu_EnqueueDmaOp : Tpu_Op<"enqueue_dma", "Starts a copy", [AttrSizedOperandSegments]> {
  let arguments = (ins AnyMemRef:$source, Optional<Semaphores>:$source_semaphore, AnyMemRef:$target,
                       Optional<Semaphores>:$target_semaphore, Optional<I32>:$device_id,
                       Optional<I32>:$core_id, Optional<I32>:$subcore_id,
                       DefaultValuedAttr<I32Attr, "0">:$priority, Flag:$strict_ordering);
  let assemblyFormat = [{
    `source` `(` $source `:` type($source) `)` `target` `(` $target `:` type($target) `)`
    (`source_semaphore` `(` $source_semaphore^ `:` type($source_semaphore) `)`)?
    (`target_semaphore` `(` $target_semaphore^ `:` type($target_semaphore) `)`)?
    (`device_id` `(` $device_id^ `)`)? (`core_id` `(` $core_id^ `)`)?
    (`subcore_id` `(` $subcore_id^ `)`)? attr-dict
  }];
}

def Tpu_WaitDmaOp : Tpu_Op<"wait_dma2", "Waits for as many bytes as `dst` holds", [AttrSizedOperandSegments]> {
  let arguments = (ins Semaphores:$semaphore, AnyMemRef:$src, AnyMemRef:$dst, Optional<I32>:$device_id,
                       Optional<I32>:$core_id, Flag:$strict_ordering);
  let assemblyFormat = [{
    `semaphore` `(` $semaphore `:` type($semaphore) `)` `src` `(` $src `:` type($src) `)`
    `dst` `(` $dst `:` type($dst) `)` (`device_id` `(` $device_id^ `)`)?
    (`core_id` `(` $core_id^ `)`)? attr-dict
  }];
}

def Tpu_SemAllocOp : Tpu_Op<"sem_alloc", "Semaphores for the enclosing region"> {
  let results = (outs Semaphores:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tpu_SemBarrierOp : Tpu_Op<"sem_barrier", "The semaphore of the kernel's collective_id"> {
  let results = (outs Semaphores:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

class Tpu_PlaceOp<string mnemonic, string summary> : Tpu_Op<mnemonic, summary, [Pure]> {
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}
def Tpu_DeviceIdOp : Tpu_PlaceOp<"device_id", "The position of this device in its mesh">;

def Tpu_SemSignalOp : Tpu_Op<"sem_signal", "Adds to a semaphore", [AttrSizedOperandSegments]> {
  let arguments = (ins Semaphores:$semaphore, I32:$amount, Optional<I32>:$device_id,
                       Optional<I32>:$core_id, Optional<I32>:$subcore_id);
  let assemblyFormat = [{
    $semaphore `,` $amount (`device_id` $device_id^)? (`core_id` $core_id^)?
    (`subcore_id` $subcore_id^)? attr-dict `:` type($semaphore)
  }];
}

def Tpu_SemWaitOp : Tpu_Op<"sem_wait", "Waits for an amount, then subtracts it"> {
  let arguments = (ins Semaphores:$semaphore, I32:$amount);
  let assemblyFormat = "$semaphore `,` $amount attr-dict `:` type($semaphore)";
}

def Tpu_SemReadOp : Tpu_Op<"sem_read", "The count of a semaphore"> {
  let arguments = (ins Semaphores:$semaphore);
  let results = (outs I32:$result);
  let assemblyFormat = "$semaphore attr-dict `:` type($semaphore) `->` type($result)";
}

//===-- Structure ----------------------------------------------------------===//

def Tpu_YieldOp : Tpu_Op<"yield", "Ends a region", [Pure, ReturnLike, Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, mlir::ValueRange()); }]>];
}

defvar Scope = [RecursiveMemoryEffects, NoRegionArguments, SingleBlockImplicitTerminator<"YieldOp">];

def Tpu_RegionOp : Tpu_Op<"region", "A scope for allocations", Scope> {
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$scope);
  let hasRegionVerifier = 1;
}

def Tpu_IterationBoundOp : Tpu_Op<"iteration_bound", "The size of an axis of the grid"> {
  let arguments = (ins I32Attr:$dim);
  let results = (outs I32:$result);
  let assemblyFormat = "$dim attr-dict `:` type($result)";
}

def Tpu_TraceStartOp : Tpu_Op<"trace_start", "Opens a span for the profiler"> {
  let arguments = (ins StrAttr:$message, I32Attr:$level);
}
def Tpu_TraceStopOp : Tpu_Op<"trace_stop", "Closes a span for the profiler">;
def Tpu_TraceValueOp : Tpu_Op<"trace_value", "Gives the profiler a number"> {
  let arguments = (ins AnyTypeOf<[I32, F32]>:$value, StrAttr:$label);
  let assemblyFormat = "$value `,` $label attr-dict `:` type($value)";
}

def Tpu_DelayOp : Tpu_Op<"delay", "Pauses for some nanoseconds"> {
  let arguments = (ins I32:$nanos);
  let assemblyFormat = "$nanos attr-dict";
}

def Tpu_RequestPStateOp : Tpu_Op<"request_p_state", "Asks for another clock frequency"> {
  let arguments = (ins I32Attr:$p_state);
}

def Tpu_LogOp : Tpu_Op<"log", "Prints scalars, or a subcore's vector: after the tag, or if `formatted`, in place of its $0, $x1 and so on"> {
  let arguments = (ins Variadic<AnyTypeOf<[AnySignlessIntegerOrIndex, AnyFloat, Vec]>>:$inputs, StrAttr:$tag, Flag:$formatted);
  let assemblyFormat = "$tag attr-dict (`:` `[` $inputs^ `]` `:` type($inputs))?";
}

def Tpu_LogBufferOp : Tpu_Op<"log_buffer", "Prints the contents of a reference"> {
  let arguments = (ins AnyMemRef:$input, DenseI64ArrayAttr:$shape, StrAttr:$tag);
  let assemblyFormat = "$tag attr-dict `:` $input `:` type($input)";
}

//===-- Ours ---------------------------------------------------------------===//

def Tpu_LaunchOp : Tpu_Op<"launch", "Runs a kernel on arrays in HBM", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<AnyStaticShapeTensor>:$inputs);
  let results = (outs Variadic<AnyStaticShapeTensor>:$outputs);
  let assemblyFormat = "$kernel `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)";
}

def Tpu_AllocOp : Tpu_Op<"alloc", "A buffer that lasts for the whole launch"> {
  let description = [{
    `role` is input, output, scratch or internal. With `copies`, the first axis counts them.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$role, UnitAttr:$copies);
  let results = (outs AnyStaticShapeMemRef:$result);
  let assemblyFormat = "$name $role (`copies` $copies^)? attr-dict `:` type($result)";
}

def Tpu_DeviceCountOp : Tpu_PlaceOp<"device_count", "How many devices run the launch">;
def Tpu_CoreIdOp : Tpu_PlaceOp<"core_id", "Which core of its device this is">;
def Tpu_CoreCountOp : Tpu_PlaceOp<"core_count", "How many cores of each device run the launch">;

def Tpu_GridStepOp : Tpu_Op<"grid_step", "Says which step of the grid begins, for messages"> {
  let arguments = (ins Variadic<I32>:$indices);
  let assemblyFormat = "`(` $indices `)` attr-dict";
}

def Tpu_BodyOp : Tpu_Op<"body", "The kernel function, as against the pipeline around it", Scope> {
  let regions = (region SizedRegion<1>:$scope);
  let assemblyFormat = "attr-dict-with-keyword $scope";
}

def Tpu_RelayoutOp : Tpu_UnaryOp<"relayout", "The same vector in the layout of its `layout` attribute",
                                 Vec, [SameOperandsAndResultType]>;

include "compiler/dialect/sparse_core_ops.td"
