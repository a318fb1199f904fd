// RUN: split-file %s %t
// RUN: cat %S/prelude.inc %t/round_trip | tpu-opt --mlir-print-op-generic | tpu-opt | tpu-opt 2>&1 | FileCheck %t/round_trip
// RUN: cat %S/prelude.inc %t/wrong_shape | not tpu-opt  2>&1 | FileCheck %t/wrong_shape
// RUN: cat %S/prelude.inc %t/foreign_mesh | not tpu-opt  2>&1 | FileCheck %t/foreign_mesh
// RUN: cat %S/prelude.inc %t/huge_counter | not tpu-opt  2>&1 | FileCheck %t/huge_counter
// RUN: not tpu-opt %t/huge_padding 2>&1 | FileCheck %t/huge_padding

//--- round_trip
// CHECK: sdy.mesh @m = <["x"=4], device_ids=[3, 2, 1, 0]>
sdy.mesh @m = <["x"=4], device_ids=[3, 2, 1, 0]>
func.func @main(%x: tensor<4x8xf32>, %i: tensor<i32>, %h: !a) attributes {topology = #abc} {
  // CHECK: sdy.sharding_constraint %arg0 <@m, [{"x":(1)2, ?}p1, {}], replicated={"x":(2)2}>
  %0 = sdy.sharding_constraint %x <@m, [{"x":(1)2, ?}p1, {}], replicated={"x":(2)2}> : tensor<4x8xf32>
  // CHECK: stablehlo.slice %0 [0:4, 1:8:2]
  %1 = stablehlo.slice %0 [0:4, 1:8:2] : (tensor<4x8xf32>) -> tensor<4x4xf32>
  // CHECK: batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [HIGH, DEFAULT]
  %2 = stablehlo.dot_general %1, %1, batching_dims = [0] x [0], contracting_dims = [1] x [1],
      precision = [HIGH, DEFAULT] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4xf32>
  // CHECK: chlo.erf %2 : tensor<4xf32> -> tensor<4xf32>
  %3 = chlo.erf %2 : tensor<4xf32> -> tensor<4xf32>
  // CHECK: stablehlo.dynamic_slice %3, %arg1, sizes = [2]
  %4 = stablehlo.dynamic_slice %3, %i, sizes = [2] : (tensor<4xf32>, tensor<i32>) -> !t
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  // CHECK: stablehlo.reduce(%4 init: %cst) across dimensions = [0] {{.*}} reducer(
  %5 = stablehlo.reduce(%4 init: %zero) across dimensions = [0] : (!t, tensor<f32>) -> tensor<f32>
      reducer(%p: tensor<f32>, %q: tensor<f32>) {
    stablehlo.return %q : tensor<f32>
  }
  // CHECK: -> !mpmd.mesh_tensor<"b", tensor<2xf32>, sharding=<@m, [{}]>, memory_kind="pinned_host">
  %6 = mpmd.transfer %h : (!a) -> !mpmd.mesh_tensor<"b", !t, sharding=<@m, [{}]>, memory_kind="pinned_host">
  return
}

//--- wrong_shape
// CHECK: should have a result of shape [8, 4]
func.func @main(%x: tensor<4x8xf32>) {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

//--- foreign_mesh
// CHECK: names the mesh "d", which its function's topology lacks
func.func @main(%x: !a) attributes {topology = #abc} {
  %0 = mpmd.transfer %x : (!a) -> !mpmd.mesh_tensor<"d", !t>
  return
}

//--- huge_counter
// CHECK: needs a call_counter from 0 to 2^31 - 1
func.func @main(%x: !a) -> !a attributes {topology = #abc} {
  %0 = mpmd.fragment<mesh="a", origin=["f"]> (%x) {call_counter = 4294967296 : ui64} (%p: !t) {
    mpmd.return %p : !t
  } : (!a) -> !a
  return %0 : !a
}

//--- huge_padding
// Its two ends cancel only if their sum wraps around.
// CHECK: do not fit its types
func.func @main(%x: tensor<4xf32>, %zero: tensor<f32>) {
  %0 = stablehlo.pad %x, %zero, low = [9223372036854775807], high = [9223372036854775807],
      interior = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<2xf32>
  return
}
