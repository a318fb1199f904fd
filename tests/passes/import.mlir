// RUN: split-file %s %t
// RUN: tpu-opt --tpu-import %t/old.mlir | FileCheck %s --check-prefix=OLD
// RUN: tpu-opt --tpu-import %t/bare.mlir | tpu-opt --tpu-import | FileCheck %s --check-prefix=BARE
// RUN: tpu-opt --tpu-import --canonicalize %t/new.mlir | FileCheck %s --check-prefix=NEW
// RUN: not tpu-opt --tpu-import %t/newer.mlir 2>&1 | FileCheck %s --check-prefix=NEWER
// RUN: not tpu-opt --tpu-import %t/sparse.mlir 2>&1 | FileCheck %s --check-prefix=SPARSE
// RUN: not tpu-opt --tpu-import %t/body.mlir 2>&1 | FileCheck %s --check-prefix=BODY

//--- old.mlir
// Version 1 needs every upgrade.
// OLD: tpu.launch @old(%arg0) : (tensor<8x128xf32>) -> tensor<8x128xf32>
// OLD: tpu.enqueue_dma source(%arg0 {{.*}} target(%arg1 {{.*}} target_semaphore(%arg2
// OLD: tpu.wait_dma2 semaphore(%arg2
// OLD: tpu.iota {dimensions = array<i32: 1>}
// OLD: vector.multi_reduction <add>, {{.*}} [0, 1]
// OLD: tpu.sem_signal %arg2, %{{[0-9]+}} :
// OLD: arith.constant dense<true>
!ref = memref<8x128xf32>
!sem = memref<!tpu.dma_semaphore>
module attributes {stable_mosaic.version = 1 : i64} {
  "stable_mosaic.func.func"() ({
  ^bb0(%x: !ref, %out: !ref, %sem: !sem):
    "stable_mosaic.tpu.enqueue_dma"(%x, %out, %sem) : (!ref, !ref, !sem) -> ()
    "stable_mosaic.tpu.wait_dma2"(%sem, %x, %out) : (!sem, !ref, !ref) -> ()
    %zero = "stable_mosaic.arith.constant"() {value = 0 : i32} : () -> i32
    %iota = "stable_mosaic.tpu.iota"() {dimension = 1 : i32} : () -> vector<8x128xi32>
    %sum = "stable_mosaic.vector.multi_reduction"(%iota, %zero)
        {kind = #vector.kind<add>, reduction_dims = [0, 1]} : (vector<8x128xi32>, i32) -> i32
    "stable_mosaic.tpu.sem_signal"(%sem, %sum) : (!sem, i32) -> ()
    %true = "stable_mosaic.arith.constant"() {value = dense<true> : vector<8x128xi1>} : () -> vector<8x128xi1>
    "stable_mosaic.func.return"() : () -> ()
  }) {sym_name = "old", function_type = (!ref, !ref, !sem) -> (), scratch_operands = 1 : i64} : () -> ()
}

//--- bare.mlir
// Without a custom call, the arrays are as large as their blocks reach.
// BARE: func.func @main(%arg0: tensor<56x128xf32>) -> tensor<32x128xf32>
func.func @copy(%i: i32, %x: memref<8x128xf32>, %out: memref<8x128xf32>) attributes {
    iteration_bounds = array<i64: 4>,
    window_params = [{transform_indices = @even}, {transform_indices = @each}]} {
  %c0 = arith.constant 0 : index
  %v = vector.load %x[%c0, %c0] : memref<8x128xf32>, vector<8x128xf32>
  vector.store %v, %out[%c0, %c0] : memref<8x128xf32>, vector<8x128xf32>
  return
}
func.func @even(%i: i32) -> (i32, i32) {
  %c0 = arith.constant 0 : i32
  %twice = arith.addi %i, %i : i32
  return %twice, %c0 : i32, i32
}
func.func @each(%i: i32) -> (i32, i32) {
  %c0 = arith.constant 0 : i32
  return %i, %c0 : i32, i32
}

//--- new.mlir
// What JAX 0.12 says in its own way. Eleven trips, four at a time, leave three.
// NEW: tpu.wait_dma2 semaphore(%arg3 {{.*}} src(%arg0 {{.*}} dst(%arg1
// NEW: tpu.wait_dma2 semaphore(%arg2 {{.*}} src(%arg1 {{.*}} dst(%arg0
// NEW: scf.for {{.*}} = %c0_i32 to %c8_i32 step %c4_i32
// NEW-COUNT-4: math.exp
// NEW: scf.for {{.*}} = %c8_i32 to %c11_i32 step %c1_i32
// NEW: math.exp
// NEW-NOT: math.exp
!ref = memref<8x128xf32>
!sem = memref<!tpu.dma_semaphore>
!v = vector<8x128xf32>
module attributes {stable_mosaic.version = 20 : i64} {
  "stable_mosaic.func.func"() ({
  ^bb0(%x: !ref, %out: !ref, %sent: !sem, %landed: !sem):
    "stable_mosaic.tpu.wait_dma"(%x, %sent, %out, %landed)
        {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0, 0>, wait_target = true} : (!ref, !sem, !ref, !sem) -> ()
    "stable_mosaic.tpu.wait_dma"(%x, %sent, %out, %landed)
        {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0, 0>, wait_target = false} : (!ref, !sem, !ref, !sem) -> ()
    %at = "stable_mosaic.arith.constant"() {value = 0 : index} : () -> index
    %first = "stable_mosaic.arith.constant"() {value = 0 : i32} : () -> i32
    %end = "stable_mosaic.arith.constant"() {value = 11 : i32} : () -> i32
    %step = "stable_mosaic.arith.constant"() {value = 1 : i32} : () -> i32
    %same = "stable_mosaic.tpu.annotate"(%x) {no_store = true} : (!ref) -> !ref
    %start = "stable_mosaic.vector.load"(%same, %at, %at) : (!ref, index, index) -> !v
    %last = "stable_mosaic.scf.for"(%first, %end, %step, %start) ({
    ^bb0(%i: i32, %value: !v):
      %next = "stable_mosaic.tpu.logistic"(%value) : (!v) -> !v
      "stable_mosaic.scf.yield"(%next) : (!v) -> ()
    }) {tpu.late_unroll = 4 : i32} : (i32, i32, i32, !v) -> !v
    "stable_mosaic.vector.store"(%last, %out, %at, %at) : (!v, !ref, index, index) -> ()
    "stable_mosaic.func.return"() : () -> ()
  }) {function_type = (!ref, !ref, !sem, !sem) -> (), scratch_operands = 2 : i64, sym_name = "new"} : () -> ()
}

//--- newer.mlir
// NEWER: newer.mlir{{.*}} serialization version 24, and this tpusim reads up to 23
module attributes {stable_mosaic.version = 24 : i64} {
  "stable_mosaic.func.func"() ({}) : () -> ()
}

//--- sparse.mlir
// SPARSE: does not support a SparseCore kernel with a grid or windows of its own, {{.*}} yet. This is a gap in the simulator
func.func @sparse() attributes {tpu.core_type = #tpu.core_type<sc_vector_subcore>} {
  return
}

//--- body.mlir
// BODY: body.mlir:3: backend_config has no kernel body
func.func @main() {
  stablehlo.custom_call @tpu_custom_call() {backend_config = "{}"} : () -> ()
  return
}
