// RUN: tpu-opt %s -split-input-file -program-expand | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK: program.empty : tensor<8x5xf32>
// CHECK-COUNT-2: stablehlo.dynamic_update_slice
// CHECK-NOT: concatenate
func.func @main(%x: tensor<8x2xf32>, %y: tensor<8x3xf32>) -> tensor<8x5xf32> {
  %0 = stablehlo.concatenate %x, %y, dim = 1 : (tensor<8x2xf32>, tensor<8x3xf32>) -> tensor<8x5xf32>
  return %0 : tensor<8x5xf32>
}

// -----

// An embedding copies only its rows.
// CHECK-LABEL: func.func @main
// CHECK: program.gather_rows {{.*}} : (tensor<1000x256xbf16>, tensor<7xi32>) -> tensor<7x256xbf16>
func.func @main(%table: tensor<1000x256xbf16>, %ids: tensor<7x1xi32>) -> tensor<7x256xbf16> {
  %0 = "stablehlo.gather"(%table, %ids) <{
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
      slice_sizes = array<i64: 1, 256>}> : (tensor<1000x256xbf16>, tensor<7x1xi32>) -> tensor<7x256xbf16>
  return %0 : tensor<7x256xbf16>
}

// -----

// A product with a vector stays off the MXU, and still counts as a matmul.
// CHECK-LABEL: func.func @main
// CHECK: stablehlo.multiply
// CHECK: stablehlo.reduce
// CHECK: program.flops = 2048 : i64, program.kind = "matmul"
// CHECK-NOT: dot_general
func.func @main(%x: tensor<16x64xf32>, %v: tensor<64xf32>) -> tensor<16xf32> {
  %0 = stablehlo.dot_general %x, %v, contracting_dims = [1] x [0] : (tensor<16x64xf32>, tensor<64xf32>) -> tensor<16xf32>
  return %0 : tensor<16xf32>
}

// -----

// An int32 dot is the ten dots of bytes that reach its 32 bits.
// CHECK-LABEL: func.func @main
// CHECK-COUNT-10: stablehlo.dot_general {{.*}} : (tensor<8x8xi8>, tensor<8x8xi8>) -> tensor<8x8xi32>
// CHECK-NOT: dot_general
func.func @main(%x: tensor<8x8xi32>) -> tensor<8x8xi32> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<8x8xi32>, tensor<8x8xi32>) -> tensor<8x8xi32>
  return %0 : tensor<8x8xi32>
}
