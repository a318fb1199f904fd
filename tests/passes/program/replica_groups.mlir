// RUN: tpu-opt %s -program-inline | FileCheck %s

// Groups that name axes of a mesh become tables. The last axis that they name counts fastest.
// CHECK: dense<{{\[}}[0, 6], [1, 7], [2, 8], [3, 9], [4, 10], [5, 11]]>
// CHECK: dense<{{\[}}[0, 6, 1, 7], [2, 8, 3, 9], [4, 10, 5, 11]]>
sdy.mesh @mesh = <["a"=2, "b"=3, "c"=2]>
func.func @main(%x: tensor<4xf32>) -> tensor<32xf32> {
  %0 = "stablehlo.all_gather"(%x) <{all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "a">]>}> : (tensor<4xf32>) -> tensor<8xf32>
  %1 = "stablehlo.all_gather"(%0) {all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "c">, #stablehlo.axis_ref<name = "a">]>} : (tensor<8xf32>) -> tensor<32xf32>
  return %1 : tensor<32xf32>
}
