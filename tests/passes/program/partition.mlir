// RUN: tpu-opt %s -split-input-file -program-partition | FileCheck %s

// Rows by columns needs no collective.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: stablehlo.dot_general {{.*}} : (tensor<32x128xf32>, tensor<128x128xf32>) -> tensor<32x128xf32>
// CHECK-NEXT: return
module attributes {program.propagated} {
  sdy.mesh @mesh = <["x"=2, "y"=2]>
  func.func @main(%x: tensor<64x128xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>},
                  %w: tensor<128x256xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>}) -> tensor<64x256xf32> {
    %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {"y"}]>]>}
        : (tensor<64x128xf32>, tensor<128x256xf32>) -> tensor<64x256xf32>
    return %0 : tensor<64x256xf32>
  }
}

// -----

// A sum over a split axis, whose result is split, ends in a reduce-scatter.
// CHECK-LABEL: func.func @main
// CHECK: stablehlo.dot_general {{.*}} : (tensor<1024x32xf32>, tensor<32x1024xf32>) -> tensor<1024x1024xf32>
// CHECK: program.collective reduce_scatter {{.*}}combiner = "add", groups = dense<{{\[}}[0, 1, 2, 3]]>
// CHECK: return {{.*}} : tensor<256x1024xf32>
module attributes {program.propagated} {
  sdy.mesh @mesh = <["x"=4]>
  func.func @main(%x: tensor<1024x128xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>},
                  %w: tensor<128x1024xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) -> tensor<1024x1024xf32> {
    %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>}
        : (tensor<1024x128xf32>, tensor<128x1024xf32>) -> tensor<1024x1024xf32>
    return %0 : tensor<1024x1024xf32>
  }
}

// -----

// Moving the split from one axis to another is an all-to-all.
// CHECK-LABEL: func.func @main
// CHECK: program.collective all_to_all {{.*}} : (tensor<4x16x16xf32>) -> tensor<4x16x16xf32>
// CHECK: return {{.*}} : tensor<64x16xf32>
module attributes {program.propagated} {
  sdy.mesh @mesh = <["x"=4]>
  func.func @main(%x: tensor<64x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) -> tensor<64x64xf32> {
    %0 = sdy.sharding_constraint %x <@mesh, [{}, {"x"}]> : tensor<64x64xf32>
    return %0 : tensor<64x64xf32>
  }
}
