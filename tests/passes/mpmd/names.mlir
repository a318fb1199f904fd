// RUN: split-file %s %t
// RUN: cat %S/prelude.inc %t/clone | tpu-opt -mpmd-insert-nameless-clone-of-negligible-ops 2>&1 | FileCheck %t/clone
// RUN: cat %S/prelude.inc %t/simplify | tpu-opt -mpmd-simplify-named-computations 2>&1 | FileCheck %t/simplify
// RUN: cat %S/prelude.inc %t/nested | tpu-opt -mpmd-inline-nested-user-exposed-ops=assignment=outer@a,inner@a 2>&1 | FileCheck %t/nested
// RUN: cat %S/prelude.inc %t/nested_elsewhere | not tpu-opt -mpmd-inline-nested-user-exposed-ops=assignment=outer@a,inner@b 2>&1 | FileCheck %t/nested_elsewhere
// RUN: cat %S/prelude.inc %t/in_a_branch | not tpu-opt -mpmd-validate-named-ops-in-mpmd-func=fatal 2>&1 | FileCheck %t/in_a_branch
// RUN: cat %S/prelude.inc %t/map | tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=in@a#pinned_host,layer/0@b/2 2>&1 | FileCheck %t/map
// RUN: cat %S/prelude.inc %t/unknown_mesh | not tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=layer/0@d 2>&1 | FileCheck %t/unknown_mesh
// RUN: cat %S/prelude.inc %t/unassigned | not tpu-opt -mpmd-map-named-ops-to-mpmd-ops 2>&1 | FileCheck %t/unassigned
// RUN: cat %S/prelude.inc %t/conflict | not tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=layer/0@a,layer/0@b 2>&1 | FileCheck %t/conflict

//--- clone
// CHECK: } : () ->
// CHECK-NEXT: %[[COPY:.*]] = stablehlo.iota
// CHECK-NEXT: stablehlo.negate %[[COPY]]
func.func @main() -> !t {
  %0 = mpmd.named_computation<"f"> () () {
    %r = stablehlo.iota dim = 0 : !t
    mpmd.return %r : !t
  } : () -> !t
  %1 = stablehlo.negate %0 : !t
  return %1 : !t
}

//--- simplify
// CHECK: %[[R:.*]] = mpmd.named_computation<"f"> (%arg0) (
// CHECK-NOT: tanh
// CHECK: return %[[R]], %[[R]], %arg1
func.func @main(%x: !t, %y: !t) -> (!t, !t, !t) {
  %0:4 = mpmd.named_computation<"f"> (%x, %x, %y) (%p: !t, %q: !t, %s: !t) {
    %r = stablehlo.add %p, %q : !t
    %dead = stablehlo.tanh %s : !t
    mpmd.return %r, %r, %s, %dead : !t, !t, !t, !t
  } : (!t, !t, !t) -> (!t, !t, !t, !t)
  return %0#0, %0#1, %0#2 : !t, !t, !t
}

//--- nested
// CHECK: mpmd.named_computation<"outer">
// CHECK-NEXT: mpmd.return %arg1
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"outer"> (%x) (%y: !t) {
    %1 = mpmd.named_tensor %y name="inner" : !t
    %2 = mpmd.broadcast %1 : !t
    mpmd.return %2 : !t
  } : (!t) -> !t
  return %0 : !t
}

//--- nested_elsewhere
// CHECK: error: NamedTensor 'inner' is nested {{.*}} Assign both alike
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"outer"> (%x) (%y: !t) {
    %1 = mpmd.named_tensor %y name="inner" : !t
    %2 = mpmd.broadcast %1 : !t
    mpmd.return %2 : !t
  } : (!t) -> !t
  return %0 : !t
}

//--- in_a_branch
// CHECK: error: Named tensors can only be nested {{.*}} Move it out of the `stablehlo.case`
// CHECK-NOT: error:
func.func @main(%x: !t, %i: tensor<i32>) -> !t attributes {topology = #abc} {
  %fine = mpmd.named_tensor %x name="fine" : !t
  %0 = "stablehlo.case"(%i) ({
    %1 = mpmd.named_tensor %fine name="hidden" : !t
    stablehlo.return %1 : !t
  }) : (tensor<i32>) -> !t
  return %0 : !t
}

//--- map
// CHECK: mpmd.assign {origin = "in"} %arg0 {{.*}}"a", tensor<2xf32>, memory_kind="pinned_host">
// CHECK: mpmd.fragment<mesh="b", origin=["layer/0"(1)], stage=2>
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_tensor %x name="in" : !t
  %1 = mpmd.named_computation<"layer/0"(1)> (%0) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %1 : !t
}

//--- unknown_mesh
// CHECK: unknown mesh "d". Assign it to one of a, b, c
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_tensor %x name="in" : !t
  %1 = mpmd.named_computation<"layer/0"(1)> (%0) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %1 : !t
}

//--- unassigned
// CHECK: 'layer/0' is not assigned to a mesh
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_tensor %x name="in" : !t
  %1 = mpmd.named_computation<"layer/0"(1)> (%0) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %1 : !t
}

//--- conflict
// CHECK: 'layer/0' has two conflicting assignments
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_tensor %x name="in" : !t
  %1 = mpmd.named_computation<"layer/0"(1)> (%0) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %1 : !t
}
