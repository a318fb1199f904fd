// RUN: split-file %s %t
// RUN: cat %S/prelude.inc %t/map | tpu-opt -mpmd-map-input-output-to-mesh='input-assignment=1@b output-assignment=0@c' 2>&1 | FileCheck %t/map
// RUN: cat %S/prelude.inc %t/no_such_input | not tpu-opt -mpmd-map-input-output-to-mesh=input-assignment=2@a 2>&1 | FileCheck %t/no_such_input
// RUN: cat %S/prelude.inc %t/constrain | tpu-opt -mpmd-infer-mesh-assign-using-input-output-constraints='constraints=0:0 verbose-logging' 2>&1 | FileCheck %t/constrain
// RUN: cat %S/prelude.inc %t/equishard | tpu-opt -mpmd-enforce-input-output-equisharding=constraints=0:0,1:1 2>&1 | FileCheck %t/equishard
// RUN: cat %S/prelude.inc %t/no_such_output | not tpu-opt -mpmd-enforce-input-output-equisharding=constraints=0:1 2>&1 | FileCheck %t/no_such_output

//--- map
// CHECK: @main(%arg0: tensor<2xf32>, %arg1: !mpmd.mesh_tensor<"b"{{.*}}) -> !mpmd.mesh_tensor<"c"
// CHECK: mpmd.unassign {origin = "user_in"} %arg1
// CHECK: mpmd.assign {origin = "user_out"}
func.func @main(%x: !t, %y: !t) -> !t attributes {topology = #abc} {
  %0 = stablehlo.subtract %x, %y : !t
  return %0 : !t
}

//--- no_such_input
// CHECK: input 2 is assigned to a mesh, but @main has 2 inputs
func.func @main(%x: !t, %y: !t) -> !t attributes {topology = #abc} {
  %0 = stablehlo.subtract %x, %y : !t
  return %0 : !t
}

//--- constrain
// CHECK: remark: input 0 and output 0 go on c
// CHECK: @main(%arg0: !mpmd.mesh_tensor<"c"{{.*}} -> !mpmd.mesh_tensor<"c"
func.func @main(%x: !t {mpmd.use_set = #mpmd.meshes_with_origins<"b", "c">}) -> !t attributes {topology = #abc} {
  %0 = stablehlo.negate %x {mpmd.src_set = #mpmd.meshes_with_origins<"a", "c">} : !t
  return %0 : !t
}

//--- equishard
// CHECK: -> (!mpmd.mesh_tensor<"a", tensor<2xf32>> {sdy.sharding = #sdy.sharding<@m, [{"x"}]>}, !mpmd.mesh_tensor<"b"
// CHECK-NEXT: %[[BACK:.*]] = mpmd.transfer %arg1
// CHECK-NEXT: return %[[BACK]], %arg1
func.func @main(%x: !a {sdy.sharding = #sdy.sharding<@m, [{"x"}]>}, %y: !b) -> (!b, !b) attributes {topology = #abc} {
  return %y, %y : !b, !b
}

//--- no_such_output
// CHECK: the constraint '0:1' is not INPUT:OUTPUT
func.func @main(%x: !t, %y: !t) -> !t attributes {topology = #abc} {
  %0 = stablehlo.subtract %x, %y : !t
  return %0 : !t
}
