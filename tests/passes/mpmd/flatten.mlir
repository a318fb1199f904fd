// RUN: split-file %s %t
// RUN: cat %S/prelude.inc %t/simplify | tpu-opt -mpmd-simplify-fragments 2>&1 | FileCheck %t/simplify
// RUN: cat %S/prelude.inc %t/inferred | tpu-opt -mpmd-merge-inferred-fragments 2>&1 | FileCheck %t/inferred
// RUN: cat %S/prelude.inc %t/units | tpu-opt -mpmd-merge-user-fragments-into-scheduling-units 2>&1 | FileCheck %t/units
// RUN: cat %S/prelude.inc %t/schedule | tpu-opt -mpmd-pipeline-scheduler=pipeline-schedule=1F1B 2>&1 | FileCheck %t/schedule
// RUN: cat %S/prelude.inc %t/no_such_schedule | not tpu-opt -mpmd-pipeline-scheduler=pipeline-schedule=fast 2>&1 | FileCheck %t/no_such_schedule
// RUN: cat %S/prelude.inc %t/side_file | tpu-opt -mpmd-import-pipeline=config=%S/two_meshes.json 2>&1 | FileCheck %t/side_file

//--- simplify
// CHECK-NOT: mpmd.fragment
// CHECK: return %arg0
func.func @main(%x: !a) -> !a attributes {topology = #abc} {
  %dead = mpmd.fragment<mesh="a", origin=["f"]> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %0 = mpmd.fragment<mesh="a", origin=[]> (%x) (%p: !t) { mpmd.return %p : !t } : (!a) -> !a
  return %0 : !a
}

//--- inferred
// CHECK: mpmd.fragment<mesh="a", origin=["f"]> (%arg0) {call_counter = 1 : ui32}
// CHECK-NEXT: stablehlo.abs
// CHECK-NEXT: stablehlo.negate
// CHECK-NEXT: stablehlo.tanh
// CHECK-NOT: mpmd.fragment
func.func @main(%x: !a) -> !a attributes {topology = #abc} {
  %0 = mpmd.fragment<mesh="a", origin=[]> (%x) (%p: !t) {
    %r = stablehlo.abs %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %1 = mpmd.fragment<mesh="a", origin=["f"]> (%0) {call_counter = 1 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %2 = mpmd.fragment<mesh="a", origin=[]> (%1) (%p: !t) {
    %r = stablehlo.tanh %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  return %2 : !a
}

//--- units
// CHECK: origin=["f", "g"]>
// CHECK: origin=["g"(1)]>
func.func @main(%x: !a) -> !a attributes {topology = #abc} {
  %0 = mpmd.fragment<mesh="a", origin=["f"]> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %1 = mpmd.fragment<mesh="a", origin=["g"]> (%0) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %2 = mpmd.fragment<mesh="a", origin=["g"(1)]> (%1) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  return %2 : !a
}

//--- schedule
// CHECK: origin=["f"]> {{.*}} {call_counter = 0 :
// CHECK: origin=["f"]> {{.*}} {call_counter = 1 :
// CHECK: origin=["f"(1)]> {{.*}} {call_counter = 0 :
// CHECK: origin=["f"]> {{.*}} {call_counter = 2 :
// CHECK: origin=["f"(1)]> {{.*}} {call_counter = 1 :
// CHECK: origin=["f"(1)]> {{.*}} {call_counter = 2 :
func.func @main(%x: !a) -> (!a, !a, !a) attributes {topology = #abc} {
  %f0 = mpmd.fragment<mesh="a", origin=["f"]> (%x) {call_counter = 0 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %to0 = mpmd.transfer %f0 : (!a) -> !b
  %g0 = mpmd.fragment<mesh="b", origin=["g"]> (%to0) {call_counter = 0 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!b) -> !b
  %back0 = mpmd.transfer %g0 : (!b) -> !a
  %h0 = mpmd.fragment<mesh="a", origin=["f"(1)]> (%back0) {call_counter = 0 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %f1 = mpmd.fragment<mesh="a", origin=["f"]> (%x) {call_counter = 1 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %to1 = mpmd.transfer %f1 : (!a) -> !b
  %g1 = mpmd.fragment<mesh="b", origin=["g"]> (%to1) {call_counter = 1 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!b) -> !b
  %back1 = mpmd.transfer %g1 : (!b) -> !a
  %h1 = mpmd.fragment<mesh="a", origin=["f"(1)]> (%back1) {call_counter = 1 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %f2 = mpmd.fragment<mesh="a", origin=["f"]> (%x) {call_counter = 2 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  %to2 = mpmd.transfer %f2 : (!a) -> !b
  %g2 = mpmd.fragment<mesh="b", origin=["g"]> (%to2) {call_counter = 2 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!b) -> !b
  %back2 = mpmd.transfer %g2 : (!b) -> !a
  %h2 = mpmd.fragment<mesh="a", origin=["f"(1)]> (%back2) {call_counter = 2 : ui32} (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!a) -> !a
  return %h0, %h1, %h2 : !a, !a, !a
}

//--- no_such_schedule
// CHECK: there is no schedule 'fast'. Choose GPipe
module {}

//--- side_file
// CHECK: @main(%arg0: !mpmd.mesh_tensor<"near"{{.*}} {topology = #mpmd.topology<<"near" : <["x"=2]>>, <"far"
// CHECK-NEXT: mpmd.fragment<mesh="near", origin=["f"]>
// CHECK: mpmd.transfer
// CHECK-NEXT: mpmd.fragment<mesh="far", origin=["g"], stage=1>
func.func @main(%x: !t) -> !t {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = mpmd.named_computation<"g"> (%0) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %1 : !t
}
