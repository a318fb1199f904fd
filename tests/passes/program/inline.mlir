// RUN: tpu-opt %s -program-inline -mlir-print-debuginfo -mlir-print-local-scope | FileCheck %s

// A copy of an operation has its caller's scopes in front of its own, and keeps its line.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: stablehlo.negate {{.*}} loc("first/call/neg"("model.py":3:0))
// CHECK-NEXT: stablehlo.negate {{.*}} loc("second/composite/neg"("model.py":3:0))
// CHECK-NEXT: return
// CHECK-NOT: func.func
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @flip(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("first/call"("model.py":7:0))
  %1 = stablehlo.composite "my.flip" %0 {decomposition = @flip} : (tensor<4xf32>) -> tensor<4xf32> loc("second/composite"("model.py":8:0))
  return %1 : tensor<4xf32>
}
func.func private @flip(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32> loc("neg"("model.py":3:0))
  return %0 : tensor<4xf32>
}
