// RUN: split-file %s %t
// RUN: cat %S/prelude.inc %t/simplify | tpu-opt -mpmd-simplify-stablehlo 2>&1 | FileCheck %t/simplify
// RUN: cat %S/prelude.inc %t/unroll | tpu-opt -mpmd-unroll-for-loops 2>&1 | FileCheck %t/unroll
// RUN: cat %S/prelude.inc %t/sink | tpu-opt -mpmd-sink-negligible-ops-into-call-op 2>&1 | FileCheck %t/sink
// RUN: cat %S/prelude.inc %t/erase | tpu-opt -mpmd-erase-unused-callee-block-arguments 2>&1 | FileCheck %t/erase
// RUN: cat %S/prelude.inc %t/inline | tpu-opt -mpmd-call-inline 2>&1 | FileCheck %t/inline

//--- simplify
// CHECK: %[[FILL:.*]] = stablehlo.constant dense<3.000000e+00> : tensor<2xf32>
// CHECK-NEXT: stablehlo.multiply %[[FILL]], %[[FILL]]
// CHECK-NOT: @square
func.func @main() -> !t {
  %0 = stablehlo.constant dense<3.0> : tensor<f32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> !t
  %2 = call @square(%1) : (!t) -> !t
  return %2 : !t
}
func.func private @square(%x: !t) -> !t {
  %0 = chlo.square %x : !t -> !t
  return %0 : !t
}

//--- unroll
// CHECK: %[[FIRST:.*]] = mpmd.call @step(%arg0, %c) {call_counter = 0
// CHECK: %[[ONE:.*]] = stablehlo.constant dense<1>
// CHECK: %[[LAST:.*]] = mpmd.call @step(%[[FIRST]], %[[ONE]]) {call_counter = 1
// CHECK-NEXT: return %[[LAST]]
func.func @main(%x: !t) -> !t {
  %0 = mpmd.for (%x) {iterations = 2 : ui32} (%y: !t, %i: tensor<ui32>) {
    %1 = mpmd.call @step(%y, %i) : (!t, tensor<ui32>) -> !t
    mpmd.return %1 : !t
  } : !t
  return %0 : !t
}
func.func private @step(%x: !t, %i: tensor<ui32>) -> !t { return %x : !t }

//--- sink
// CHECK: mpmd.call @step(%arg0) :
func.func @main(%x: !t) -> !t {
  %one = stablehlo.constant dense<1.0> : !t
  %0 = mpmd.call @step(%one, %x) : (!t, !t) -> !t
  %1 = mpmd.call @step(%one, %one) : (!t, !t) -> !t
  return %1 : !t
}
// CHECK: private @step(%arg0: tensor<2xf32>) ->
// CHECK: stablehlo.subtract %cst, %arg0
func.func private @step(%x: !t, %y: !t) -> !t {
  %0 = stablehlo.subtract %x, %y : !t
  return %0 : !t
}

//--- erase
// CHECK: %[[R:.*]] = mpmd.call @step(%arg1) :
// CHECK: return %arg0, %[[R]]
func.func @main(%x: !t, %y: !t) -> (!t, !t) {
  %0:2 = mpmd.call @step(%x, %y) : (!t, !t) -> (!t, !t)
  return %0#0, %0#1 : !t, !t
}
func.func private @step(%x: !t, %y: !t) -> (!t, !t) {
  %0 = stablehlo.negate %y : !t
  return %x, %0 : !t, !t
}

//--- inline
// CHECK: mpmd.fragment<mesh="a", origin=["f"]> (%arg0) {call_counter = 3 : ui32}
// CHECK-NOT: @step
func.func @main(%x: !a) -> !a attributes {topology = #abc} {
  %0 = mpmd.call @step(%x) {call_counter = 3 : ui32} : (!a) -> !a
  return %0 : !a
}
func.func private @step(%x: !a) -> !a attributes {topology = #abc} {
  %0 = mpmd.fragment<mesh="a", origin=["f"]> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  return %0 : !a
}
