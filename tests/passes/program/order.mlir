// RUN: tpu-opt %s -program-expand -program-fuse -program-order | FileCheck %s

// The weights of the second layer are gathered during the first.
// CHECK: program.collective all_gather
// CHECK-COUNT-2: stablehlo.dot_general
func.func @main(%x: tensor<64x256xbf16>, %first: tensor<256x256xbf16>, %part: tensor<128x256xbf16>) -> tensor<64x256xbf16> {
  %0 = stablehlo.dot_general %x, %first, contracting_dims = [1] x [0] : (tensor<64x256xbf16>, tensor<256x256xbf16>) -> tensor<64x256xbf16>
  %1 = program.collective all_gather %part {groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<128x256xbf16>) -> tensor<2x128x256xbf16>
  %2 = stablehlo.reshape %1 : (tensor<2x128x256xbf16>) -> tensor<256x256xbf16>
  %3 = stablehlo.dot_general %0, %2, contracting_dims = [1] x [0] : (tensor<64x256xbf16>, tensor<256x256xbf16>) -> tensor<64x256xbf16>
  return %3 : tensor<64x256xbf16>
}
