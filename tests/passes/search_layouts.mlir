// RUN: tpu-opt --tpu-tile-memory --tpu-search-layouts %s | FileCheck %s
// RUN: tpu-opt --tpu-tile-memory --tpu-search-layouts --tpu-assign-layouts %s | FileCheck %s

// Mosaic would move the two aligned operands to the first, and the sum back.
// CHECK-LABEL: @one_relayout
// CHECK: %[[A:.*]] = vector.load {{.*}} offsets(0,70)
// CHECK: = tpu.relayout %[[A]]
// CHECK-NEXT: = arith.addf {{.*}} tpu.layout_choice = "axes(0,1) offsets(0,0)
// CHECK-NOT: = tpu.relayout
func.func @one_relayout() attributes {tpu.signature = () -> ()} {
  %ref = tpu.alloc "x" "scratch" : memref<64x640xf32>
  %c0 = arith.constant 0 : index
  %c70 = arith.constant 70 : index
  %c128 = arith.constant 128 : index
  %a = vector.load %ref[%c0, %c70] : memref<64x640xf32>, vector<64x512xf32>
  %b = vector.load %ref[%c0, %c0] : memref<64x640xf32>, vector<64x512xf32>
  %c = vector.load %ref[%c0, %c128] : memref<64x640xf32>, vector<64x512xf32>
  %ab = arith.addf %a, %b : vector<64x512xf32>
  %abc = arith.addf %ab, %c : vector<64x512xf32>
  vector.store %abc, %ref[%c0, %c0] : memref<64x640xf32>, vector<64x512xf32>
  return
}

// Rows that start inside a tile can be loaded into their place, with no rotate.
// CHECK-LABEL: @shifted_rows
// CHECK: = vector.load {{.*}} tpu.layout_choice = "axes(0,1) offsets(0,0) slot() sublane(r0,r1,r2)
// CHECK-NOT: = tpu.relayout
func.func @shifted_rows() attributes {tpu.signature = () -> ()} {
  %ref = tpu.alloc "x" "scratch" : memref<72x256xf32>
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %x = vector.load %ref[%c3, %c0] : memref<72x256xf32>, vector<64x256xf32>
  vector.store %x, %ref[%c0, %c0] : memref<72x256xf32>, vector<64x256xf32>
  return
}
