// RUN: tpu-opt %s -split-input-file -program-fuse | FileCheck %s

// One layer of stacked weights, its cast, the dot and what follows it are one kernel.
// CHECK-LABEL: func.func @main
// CHECK: program.fusion
// CHECK: stablehlo.dynamic_slice
// CHECK: stablehlo.convert
// CHECK: stablehlo.dot_general
// CHECK: stablehlo.tanh
// CHECK-NOT: program.fusion
func.func @main(%x: tensor<16x256xbf16>, %stack: tensor<4x256x256xi8>, %layer: tensor<i32>) -> tensor<16x256xbf16> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.dynamic_slice %stack, %layer, %zero, %zero, sizes = [1, 256, 256]
      : (tensor<4x256x256xi8>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x256x256xi8>
  %1 = stablehlo.reshape %0 : (tensor<1x256x256xi8>) -> tensor<256x256xi8>
  %2 = stablehlo.convert %1 : (tensor<256x256xi8>) -> tensor<256x256xbf16>
  %3 = stablehlo.dot_general %x, %2, contracting_dims = [1] x [0] : (tensor<16x256xbf16>, tensor<256x256xbf16>) -> tensor<16x256xbf16>
  %4 = stablehlo.tanh %3 : tensor<16x256xbf16>
  return %4 : tensor<16x256xbf16>
}

// -----

// The exponential is computed again for its second user, and never stored.
// CHECK-LABEL: func.func @main
// CHECK: program.fusion %arg0 : (tensor<64x512xf32>) -> tensor<64xf32>
// CHECK: stablehlo.exponential
// CHECK: stablehlo.reduce
// CHECK: program.fusion
// CHECK: stablehlo.exponential
// CHECK: stablehlo.divide
// CHECK-NOT: program.fusion
func.func @main(%x: tensor<64x512xf32>) -> tensor<64x512xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.exponential %x : tensor<64x512xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<64x512xf32>, tensor<f32>) -> tensor<64xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<64xf32>) -> tensor<64x512xf32>
  %3 = stablehlo.divide %0, %2 : tensor<64x512xf32>
  return %3 : tensor<64x512xf32>
}
