// RUN: tpu-opt %s -split-input-file -program-simplify | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK-NEXT: return %arg0
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<3x2xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// -----

// The loop is counted, and no longer carries what it never changes.
// CHECK-LABEL: func.func @main
// CHECK: stablehlo.while
// CHECK-SAME: : tensor<i32>, tensor<4xf32> attributes {program.trips = 12 : i64}
// CHECK: stablehlo.add %{{.*}}, %arg1 : tensor<4xf32>
func.func @main(%x: tensor<4xf32>, %step: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0:3 = stablehlo.while(%i = %zero, %total = %x, %same = %step) : tensor<i32>, tensor<4xf32>, tensor<4xf32>
  cond {
    %end = stablehlo.constant dense<12> : tensor<i32>
    %goes_on = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %sum = stablehlo.add %total, %same : tensor<4xf32>
    stablehlo.return %next, %sum, %same : tensor<i32>, tensor<4xf32>, tensor<4xf32>
  }
  return %0#1 : tensor<4xf32>
}
