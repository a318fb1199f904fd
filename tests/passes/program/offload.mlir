// RUN: tpu-opt %s -split-input-file -program-expand -program-fuse -program-offload | FileCheck %s

// An array that goes to the host and back is copied once each way.
// CHECK-LABEL: func.func @main
// CHECK: program.fusion {{.*}}program.on_host = array<i64: 1>
// CHECK: program.fusion {{.*}}program.on_host = array<i64: 0>
// CHECK-NOT: annotate_device_placement
func.func @main(%x: tensor<64x256xf32>) -> tensor<64x256xf32> {
  %0 = stablehlo.custom_call @annotate_device_placement(%x) {mhlo.frontend_attributes = {_xla_buffer_placement = "pinned_host"}} : (tensor<64x256xf32>) -> tensor<64x256xf32>
  %1 = stablehlo.custom_call @annotate_device_placement(%0) {mhlo.frontend_attributes = {_xla_buffer_placement = "device"}} : (tensor<64x256xf32>) -> tensor<64x256xf32>
  return %1 : tensor<64x256xf32>
}

// -----

// An array that is on the device already is not copied.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: return %arg0
func.func @main(%x: tensor<64x256xf32>) -> tensor<64x256xf32> {
  %0 = stablehlo.custom_call @annotate_device_placement(%x) {mhlo.frontend_attributes = {_xla_buffer_placement = "device"}} : (tensor<64x256xf32>) -> tensor<64x256xf32>
  return %0 : tensor<64x256xf32>
}
