// RUN: tpu-opt --split-input-file --tpu-expand-grid --canonicalize --cse --tpu-expand-grid %s | FileCheck %s

// The next input is requested before the body, and the output leaves after it.
// CHECK-LABEL: func.func @double_buffered
// CHECK-SAME: %[[IN:arg[0-9]]]: memref<32x128xf32, #tpu.memory_space<hbm>> {tpu.operand = 0
// CHECK-SAME: %[[OUT:arg[0-9]]]: memref<32x128xf32, #tpu.memory_space<hbm>> {tpu.result = 0
// CHECK: tpu.alloc "in0" "input" copies : memref<2x8x128xf32>
// CHECK: tpu.alloc "out0" "output" copies : memref<2x8x128xf32>
// CHECK: tpu.enqueue_dma
// CHECK: scf.for
// CHECK:   scf.if
// CHECK:     tpu.memref_slice %[[IN]]
// CHECK:     tpu.enqueue_dma
// CHECK-COUNT-2: tpu.sem_wait
// CHECK:   tpu.body
// CHECK:   scf.if
// CHECK:     tpu.memref_slice %[[OUT]]
// CHECK:     tpu.enqueue_dma
// CHECK-COUNT-2: tpu.sem_wait
// CHECK-NOT: func.func
func.func @double_buffered(%i: i32, %x: memref<8x128xf32>, %out: memref<8x128xf32>) attributes {
    tpu.signature = (tensor<32x128xf32>) -> tensor<32x128xf32>, iteration_bounds = array<i64: 4>,
    window_params = [{transform_indices = @rows}, {transform_indices = @rows}]} {
  "test.body"(%x, %out) : (memref<8x128xf32>, memref<8x128xf32>) -> ()
  return
}
func.func @rows(%i: i32) -> (i32, i32) {
  %c0 = arith.constant 0 : i32
  return %i, %c0 : i32, i32
}

// -----

// With one slot the fetch follows the body, and an edge block has a size known only at run time.
// CHECK-LABEL: func.func @one_slot_and_an_edge
// CHECK: tpu.alloc "in0" "input" copies : memref<1x8x128xf32>
// CHECK: tpu.body
// CHECK: arith.minsi
// CHECK: tpu.enqueue_dma source({{.*}} : memref<?x128xf32, #tpu.memory_space<hbm>>)
func.func @one_slot_and_an_edge(%i: i32, %x: memref<8x128xf32>) attributes {
    tpu.signature = (tensor<20x128xf32>) -> (), iteration_bounds = array<i64: 3>,
    window_params = [{transform_indices = @rows, pipeline_mode = #tpu.pipeline_mode<synchronous>}]} {
  "test.body"(%x) : (memref<8x128xf32>) -> ()
  return
}
func.func @rows(%i: i32) -> (i32, i32) {
  %c0 = arith.constant 0 : i32
  return %i, %c0 : i32, i32
}

// -----

// CHECK-LABEL: func.func @aliased_in_hbm
// CHECK-SAME: (%[[X:arg0]]: memref<8x128xf32, #tpu.memory_space<hbm>> {tpu.operand = 0 : index, tpu.result = 0 : index})
// CHECK-NOT: tpu.enqueue_dma
// CHECK: "test.body"(%[[X]], %[[X]])
!hbm = memref<8x128xf32, #tpu.memory_space<hbm>>
func.func @aliased_in_hbm(%x: !hbm, %out: !hbm) attributes {
    tpu.signature = (tensor<8x128xf32>) -> tensor<8x128xf32>, tpu.aliases = array<i64: 0>} {
  "test.body"(%x, %out) : (!hbm, !hbm) -> ()
  return
}

// -----

// A window may have no elements.
// CHECK-LABEL: func.func @empty_window
// CHECK-SAME: tpu.grid_expanded
func.func @empty_window(%i: i32, %out: memref<8x0xf32>) attributes {
    tpu.signature = () -> tensor<16x128xf32>, iteration_bounds = array<i64: 2>,
    window_params = [{transform_indices = @rows}]} {
  return
}
func.func @rows(%i: i32) -> (i32, i32) {
  %c0 = arith.constant 0 : i32
  return %i, %c0 : i32, i32
}
