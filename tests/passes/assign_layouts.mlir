// RUN: tpu-opt --tpu-tile-memory --tpu-assign-layouts --tpu-assign-layouts %s | FileCheck %s

// The later operand moves to the offset of the earlier, and the store moves the sum back.
// CHECK-LABEL: @offsets
// CHECK: %[[A:.*]] = vector.load {{.*}} offsets(3,70)
// CHECK: %[[B:.*]] = vector.load {{.*}} offsets(0,0)
// CHECK: %[[MOVED:.*]] = tpu.relayout %[[B]] {{.*}} offsets(3,70)
// CHECK-SAME: vector.load at {{.*}}:[[@LINE+10]] gives {0,0},(8,128), but arith.addf takes {3,70},(8,128) from vector.load at {{.*}}:[[@LINE+9]]"
// CHECK: arith.addf %[[A]], %[[MOVED]]
// CHECK-NEXT: tpu.relayout {{.*}} offsets(0,0)
// CHECK-NEXT: vector.store %
func.func @offsets() attributes {tpu.signature = () -> ()} {
  %ref = tpu.alloc "x" "scratch" : memref<16x256xf32>
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c70 = arith.constant 70 : index
  %a = vector.load %ref[%c3, %c70] : memref<16x256xf32>, vector<8x128xf32>
  %b = vector.load %ref[%c0, %c0] : memref<16x256xf32>, vector<8x128xf32>
  %sum = arith.addf %a, %b : vector<8x128xf32>
  vector.store %sum, %ref[%c0, %c0] : memref<16x256xf32>, vector<8x128xf32>
  return
}

// A reduction leaves its result in every lane, and a constant is simply made that way too.
// CHECK-LABEL: @reduction
// CHECK: arith.constant {{.*}} lane(0)
// CHECK-NOT: tpu.relayout
// CHECK: vector.multi_reduction {{.*}}"axes(0,_) offsets(0,0) slot() sublane(r0,r1,r2) lane(0)"
func.func @reduction() attributes {tpu.signature = () -> ()} {
  %x = tpu.iota {dimensions = array<i32: 1>} : vector<16x256xi32>
  %zero = arith.constant dense<0> : vector<16xi32>
  %sum = vector.multi_reduction <add>, %x, %zero [1] : vector<16x256xi32> to vector<16xi32>
  return
}

// The MXU wants whole vregs of rows, but takes its weights either way round.
// CHECK-LABEL: @matmul
// CHECK: vector.load {{.*}} slot(r0) sublane(r1,r2,c7)
// CHECK: tpu.transpose {{.*}} "axes(1,0)
// CHECK: tpu.relayout {{.*}} "axes(0,1) offsets(0,0) slot(r0) sublane(r1,r2,r3)
// CHECK: tpu.relayout {{.*}} "axes(1,0) offsets(0,0) slot(r0) sublane(r1,r2,r3)
// CHECK-NEXT: = tpu.matmul
func.func @matmul() attributes {tpu.signature = () -> ()} {
  %ref = tpu.alloc "x" "scratch" : memref<16x256xbf16>
  %c0 = arith.constant 0 : index
  %zero = arith.constant dense<0.0> : vector<16x16xf32>
  %x = vector.load %ref[%c0, %c0] : memref<16x256xbf16>, vector<16x256xbf16>
  %t = tpu.transpose %x, [1, 0] : vector<16x256xbf16> -> vector<256x16xbf16>
  %y = tpu.matmul %x, %t, %zero : vector<16x256xbf16>, vector<256x16xbf16>, vector<16x16xf32> -> vector<16x16xf32>
  return
}

// Reshapes, concatenations, bitcasts and reductions keep a layout wherever that moves nothing.
// CHECK-LABEL: @free
// CHECK-NOT: tpu.relayout
// CHECK: tpu.concatenate {{.*}} slot(r0) sublane(r1,r2,c7)
// CHECK-NEXT: tpu.bitcast {{.*}} slot() sublane(r0,r1,c7)
// CHECK-NEXT: vector.shape_cast {{.*}}"axes(1,2) offsets(0,0) slot() sublane(r0,r1,c7)
// CHECK-NOT: tpu.relayout
// CHECK: vector.multi_reduction {{.*}}"axes(0,1) offsets(0,0) slot() sublane(r0,r1,c7)
func.func @free() attributes {tpu.signature = () -> ()} {
  %ref = tpu.alloc "x" "scratch" : memref<8x256xbf16>
  %c0 = arith.constant 0 : index
  %zero = arith.constant dense<0> : vector<4x256xi32>
  %x = vector.load %ref[%c0, %c0] : memref<8x256xbf16>, vector<8x256xbf16>
  %twice = tpu.concatenate %x, %x in 0 : vector<8x256xbf16>, vector<8x256xbf16> -> vector<16x256xbf16>
  %words = tpu.bitcast %twice : vector<16x256xbf16> -> vector<8x256xi32>
  %halves = vector.shape_cast %words : vector<8x256xi32> to vector<2x4x256xi32>
  %sum = vector.multi_reduction <add>, %halves, %zero [0] : vector<2x4x256xi32> to vector<4x256xi32>
  return
}
