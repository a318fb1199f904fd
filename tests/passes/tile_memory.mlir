// RUN: split-file %s %t
// RUN: tpu-opt --tpu-tile-memory %t/fits.mlir | FileCheck %s --check-prefixes=CHECK,V5E
// RUN: tpu-opt --tpu-tile-memory=device=v6e %t/fits.mlir | FileCheck %s --check-prefixes=CHECK,V6E
// RUN: not tpu-opt --tpu-tile-memory %t/large.mlir 2>&1 | FileCheck %s --check-prefix=LARGE

//--- fits.mlir
func.func @tiles() attributes {tpu.signature = () -> ()} {
  // CHECK: "plain" {{.*}} array<i32: 2, 8>
  %0 = tpu.alloc "plain" "scratch" : memref<9x130xf32>
  // CHECK: "short" {{.*}} array<i32: 2, 4>
  %1 = tpu.alloc "short" "scratch" : memref<3x128xbf16>
  // CHECK: "tall" {{.*}} array<i32: 2, 32>
  %2 = tpu.alloc "tall" "scratch" : memref<96x128xi8>
  // CHECK: "not_tall" {{.*}} array<i32: 2, 8>
  %3 = tpu.alloc "not_tall" "scratch" : memref<48x128xi8>
  // CHECK: "one_axis" {{.*}} array<i32: 1, 4>
  %4 = tpu.alloc "one_axis" "input" copies : memref<2x512xf32>
  // CHECK: "scalars" "scratch" : memref
  %5 = tpu.alloc "scalars" "scratch" : memref<4xi32, #tpu.memory_space<smem>>
  // V5E: memref.alloca() {{.*}} array<i32: 2, 8>
  // V6E: memref.alloca() {{.*}} array<i32: 2, 16>
  %6 = memref.alloca() : memref<32x128xbf16>
  // CHECK-NOT: "unused"
  %7 = tpu.alloc "unused" "scratch" : memref<8192x8192xf32>
  %zero = arith.constant 0 : index
  %v0 = vector.load %0[%zero, %zero] : memref<9x130xf32>, vector<1x1xf32>
  %v1 = vector.load %1[%zero, %zero] : memref<3x128xbf16>, vector<1x1xbf16>
  %v2 = vector.load %2[%zero, %zero] : memref<96x128xi8>, vector<1x1xi8>
  %v3 = vector.load %3[%zero, %zero] : memref<48x128xi8>, vector<1x1xi8>
  %v5 = memref.load %5[%zero] : memref<4xi32, #tpu.memory_space<smem>>
  return
}

//--- large.mlir
// LARGE: E1001: Ran out of memory in memory space vmem
// LARGE-NEXT: size padding copies buffer
// LARGE-NEXT: 16.00M 0.0K 1 big
// LARGE-NEXT: 512.0K 508.0K 1 small
func.func @large() attributes {tpu.signature = () -> ()} {
  %0 = tpu.alloc "small" "scratch" : memref<1024x1xf32>
  %1 = tpu.alloc "big" "scratch" : memref<2048x2048xf32>
  %zero = arith.constant 0 : index
  %v0 = vector.load %0[%zero, %zero] : memref<1024x1xf32>, vector<1x1xf32>
  %v1 = vector.load %1[%zero, %zero] : memref<2048x2048xf32>, vector<1x1xf32>
  return
}
