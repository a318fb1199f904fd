// RUN: split-file %s %t
// RUN: cat %S/prelude.inc %t/use_set | tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-populate-use-set  2>&1 | FileCheck %t/use_set
// RUN: cat %S/prelude.inc %t/src_set | tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-populate-src-set  2>&1 | FileCheck %t/src_set
// RUN: cat %S/prelude.inc %t/reduce | tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-populate-src-set -mpmd-infer-mesh-convert-reduce-ops=infer-cross-mesh-reductions 2>&1 | FileCheck %t/reduce
// RUN: cat %S/prelude.inc %t/conflict | not tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-populate-src-set -mpmd-infer-mesh-validate-src-set-not-empty 2>&1 | FileCheck %t/conflict
// RUN: cat %S/prelude.inc %t/leaves | tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-populate-src-set -mpmd-infer-mesh-assign-mesh-func-leaves 2>&1 | FileCheck %t/leaves
// RUN: cat %S/prelude.inc %t/needs_transfer | not tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-populate-use-set -mpmd-infer-mesh-populate-src-set -mpmd-infer-mesh-validate-no-additional-transfers-needed 2>&1 | FileCheck %t/needs_transfer
// RUN: cat %S/prelude.inc %t/rewrite | tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-rewrite-using-analysis 2>&1 | FileCheck %t/rewrite
// RUN: cat %S/prelude.inc %t/finalize | tpu-opt -mpmd-infer-mesh-finalize 2>&1 | FileCheck %t/finalize
// RUN: cat %S/prelude.inc %t/explain | tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-pipeline='explain infer-transfers' 2>&1 | FileCheck %t/explain
// RUN: cat %S/prelude.inc %t/explain_output | tpu-opt -mpmd-map-named-ops-to-mpmd-ops=assignment=f@b,g@c -mpmd-infer-mesh-pipeline='explain infer-transfers' 2>&1 | FileCheck %t/explain_output

//--- use_set
// CHECK: stablehlo.tanh {{.*}} {mpmd.use_set = #mpmd.meshes_with_origins<"c"["g"]>}
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = stablehlo.tanh %0 : !t
  %2 = mpmd.named_computation<"g"> (%1) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %2 : !t
}

//--- src_set
// CHECK: stablehlo.tanh {{.*}} {mpmd.src_set = #mpmd.meshes_with_origins<"b"["f"]>}
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = stablehlo.tanh %0 : !t
  %2 = mpmd.named_computation<"g"> (%1) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %2 : !t
}

//--- reduce
// CHECK: mpmd.reduce<max>
// CHECK-NOT: stablehlo.maximum
func.func @main(%x: !t, %y: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = mpmd.named_computation<"g"> (%y) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %2 = stablehlo.maximum %0, %1 : !t
  return %2 : !t
}

//--- conflict
// CHECK: its operands are on conflicting meshes
// CHECK: named_computation "f": b[f]
// CHECK-NEXT: named_computation "g": c[g]
func.func @main(%x: !t, %y: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = mpmd.named_computation<"g"> (%y) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %2 = stablehlo.divide %0, %1 : !t
  return %2 : !t
}

//--- leaves
// CHECK: mpmd.assign {origin = "inferred_out"} {{.*}} -> !mpmd.mesh_tensor<"c"
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = stablehlo.tanh %0 : !t
  %2 = mpmd.named_computation<"g"> (%1) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %2 : !t
}

//--- needs_transfer
// CHECK: used in {c} but it can only be placed on {b} {{.*}} turn on infer-transfers
// CHECK: It is used by:
// CHECK-NEXT: named_computation "g": c[g]
// CHECK-NOT: error
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = stablehlo.tanh %0 : !t
  %2 = mpmd.named_computation<"g"> (%1) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %2 : !t
}

//--- rewrite
// CHECK: mpmd.fragment<mesh="c", origin=["g"]>
// CHECK-NEXT: stablehlo.tanh
// CHECK-NEXT: stablehlo.negate
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = stablehlo.tanh %0 : !t
  %2 = mpmd.named_computation<"g"> (%1) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %2 : !t
}

//--- finalize
// CHECK: @main(%arg0: !mpmd.mesh_tensor<"b"
// CHECK-NEXT: %[[T:.*]] = mpmd.transfer %arg0
// CHECK-NEXT: return %[[T]], %arg0
func.func @main(%x: !t) -> (!c, !b) attributes {topology = #abc} {
  %0 = mpmd.assign %x : (!t) -> !c
  %1 = mpmd.assign %x : (!t) -> !b
  return %0, %1 : !c, !b
}

//--- explain
// CHECK: remark: input 0 is on b, because "f" uses it there
// CHECK: remark: `stablehlo.tanh` has its operands transferred to c, because "g" uses it there
// CHECK: mpmd.transfer
// CHECK-NOT: assign
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = stablehlo.tanh %0 : !t
  %2 = mpmd.named_computation<"g"> (%1) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  return %2 : !t
}

//--- explain_output
// CHECK: remark: `stablehlo.divide` has its operands transferred to a, because it leads to an output that nothing places
func.func @main(%x: !t, %y: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.named_computation<"f"> (%x) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %1 = mpmd.named_computation<"g"> (%y) (%p: !t) {
    %r = stablehlo.negate %p : !t
    mpmd.return %r : !t
  } : (!t) -> !t
  %2 = stablehlo.divide %0, %1 : !t
  return %2 : !t
}
