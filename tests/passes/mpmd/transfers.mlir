// RUN: split-file %s %t
// RUN: cat %S/prelude.inc %t/relay | tpu-opt -mpmd-introduce-transfers 2>&1 | FileCheck %t/relay
// RUN: cat %S/prelude.inc %t/sum | tpu-opt -mpmd-introduce-transfers 2>&1 | FileCheck %t/sum
// RUN: cat %S/prelude.inc %t/skip | tpu-opt -mpmd-introduce-transfers 2>&1 | FileCheck %t/skip
// RUN: cat %S/prelude.inc %t/cycle | tpu-opt -mpmd-remove-transfer-cycles 2>&1 | FileCheck %t/cycle
// RUN: cat %S/prelude.inc %t/move | tpu-opt -mpmd-move-transfers-to-producer 2>&1 | FileCheck %t/move

//--- relay
// CHECK: %[[B:.*]] = mpmd.transfer %arg0 {{.*}} -> !mpmd.mesh_tensor<"b"
// CHECK-NEXT: %[[C:.*]] = mpmd.transfer %[[B]]
// CHECK-NEXT: return %[[C]], %[[B]], %arg0
func.func @main(%x: !a) -> (!c, !b, !a) attributes {topology = #abc} {
  %0 = mpmd.unassign %x : (!a) -> !t
  %c = mpmd.assign %0 : (!t) -> !c
  %b = mpmd.assign %0 : (!t) -> !b
  %a = mpmd.assign %0 : (!t) -> !a
  return %c, %b, %a : !c, !b, !a
}

//--- sum
// CHECK: %[[T:.*]] = mpmd.transfer %arg0
// CHECK-NEXT: mpmd.fragment<mesh="b", origin=[]> (%[[T]], %arg1)
func.func @main(%x: !a, %y: !b) -> !b attributes {topology = #abc} {
  %0 = mpmd.unassign %x : (!a) -> !t
  %1 = mpmd.unassign %y : (!b) -> !t
  %2 = stablehlo.add %0, %1 : !t
  %3 = mpmd.assign %2 : (!t) -> !b
  return %3 : !b
}

//--- cycle
// CHECK: return %arg0
func.func @main(%x: !a) -> !a attributes {topology = #abc} {
  %0 = mpmd.transfer %x : (!a) -> !b
  %1 = mpmd.transfer %0 : (!b) -> !c
  %2 = mpmd.transfer %1 : (!c) -> !a
  return %2 : !a
}

//--- move
// CHECK: @main
// CHECK-NEXT: mpmd.transfer %arg0
func.func @main(%x: !a) -> (!a, !b) attributes {topology = #abc} {
  %0 = mpmd.fragment<mesh="a", origin=["f"]> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %1 = mpmd.transfer %x : (!a) -> !b
  return %0, %1 : !a, !b
}

//--- skip
// A skip connection travels on from the stage that it passes.
// CHECK: %[[B:.*]] = mpmd.transfer %arg0 {{.*}} -> !mpmd.mesh_tensor<"b"
// CHECK-NEXT: %[[C:.*]] = mpmd.transfer %[[B]]
// CHECK: mpmd.fragment<mesh="c", origin=[]> (%[[C]], %arg1)
func.func @main(%x: !a, %y: !c) -> (!b, !c) attributes {topology = #abc} {
  %0 = mpmd.unassign %x : (!a) -> !t
  %1 = mpmd.unassign %y : (!c) -> !t
  %b = mpmd.assign %0 : (!t) -> !b
  %2 = stablehlo.add %0, %1 : !t
  %c = mpmd.assign %2 : (!t) -> !c
  return %b, %c : !b, !c
}
