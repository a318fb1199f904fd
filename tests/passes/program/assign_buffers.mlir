// RUN: tpu-opt %s -split-input-file -program-fuse -program-assign-buffers | FileCheck %s

// Only the array that is not donated is copied before its update.
// CHECK-LABEL: func.func @main
// CHECK: program.fusion %arg0, %arg2, %arg3
// CHECK: %[[COPY:.*]] = program.fusion %arg1 {{.*}}: (tensor<4096xf32>) -> tensor<4096xf32>
// CHECK: program.fusion %[[COPY]], %arg2, %arg3
func.func @main(%donated: tensor<4096xf32> {jax.buffer_donor = true}, %kept: tensor<4096xf32>, %part: tensor<128xf32>,
                %start: tensor<i32>) -> (tensor<4096xf32>, tensor<4096xf32>) {
  %0 = stablehlo.dynamic_update_slice %donated, %part, %start : (tensor<4096xf32>, tensor<128xf32>, tensor<i32>) -> tensor<4096xf32>
  %1 = stablehlo.dynamic_update_slice %kept, %part, %start : (tensor<4096xf32>, tensor<128xf32>, tensor<i32>) -> tensor<4096xf32>
  return %0, %1 : tensor<4096xf32>, tensor<4096xf32>
}

// -----

// What passes from one dot to the next stays in VMEM.
// CHECK-LABEL: func.func @main
// CHECK: program.fusion %arg0 attributes {program.in_vmem = array<i64: 1>}
// CHECK: program.fusion %{{.*}}, %arg0 attributes {program.in_vmem = array<i64: 0>}
func.func @main(%x: tensor<256x256xbf16>) -> tensor<256x256xbf16> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<256x256xbf16>, tensor<256x256xbf16>) -> tensor<256x256xbf16>
  %1 = stablehlo.dot_general %0, %x, contracting_dims = [1] x [0] : (tensor<256x256xbf16>, tensor<256x256xbf16>) -> tensor<256x256xbf16>
  return %1 : tensor<256x256xbf16>
}
