// RUN: split-file %s %t
// RUN: tpu-opt --tpu-tile-memory --tpu-check-alignment %t/accepted.mlir | FileCheck %s
// RUN: not tpu-opt --tpu-tile-memory --tpu-check-alignment %t/load.mlir 2>&1 | FileCheck %s --check-prefix=LOAD
// RUN: not tpu-opt --tpu-tile-memory --tpu-check-alignment %t/store.mlir 2>&1 | FileCheck %s --check-prefix=STORE

//--- accepted.mlir
// CHECK-COUNT-3: vector.load
func.func @accepted() attributes {tpu.signature = () -> ()} {
  %wide = tpu.alloc "wide" "scratch" : memref<64x512xf32>
  %narrow = tpu.alloc "narrow" "scratch" : memref<64x128xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c128 = arith.constant 128 : index
  tpu.body {
    scf.for %i = %c0 to %c4 step %c1 {
      %column = arith.muli %i, %c128 : index
      %proven = vector.load %wide[%c0, %column] : memref<64x512xf32>, vector<8x128xf32>
      %one_row = vector.load %wide[%i, %c0] : memref<64x512xf32>, vector<1x512xf32>
      %one_tile_wide = vector.load %narrow[%i, %c0] : memref<64x128xf32>, vector<8x128xf32>
    }
  }
  return
}

//--- load.mlir
// LOAD: E2003{{.*}} index in dimension 1 is a multiple of 128
// LOAD-NEXT: The index is a * 128 + 32, where
// LOAD-NEXT: a is the counter of the loop
// LOAD-NEXT: proven misaligned: its remainder is always 32
func.func @load() attributes {tpu.signature = () -> ()} {
  %wide = tpu.alloc "wide" "scratch" : memref<64x512xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  tpu.body {
    scf.for %i = %c0 to %c1 step %c1 {
      %base = arith.muli %i, %c128 : index
      %column = arith.addi %base, %c32 : index
      %0 = tpu.load %wide[%c0, %column] sublanes [true, true, true, true, true, true, true, true]
          : memref<64x512xf32>, vector<8x128xf32>
    }
  }
  return
}

//--- store.mlir
// STORE: E2003{{.*}} index in dimension 0 is a multiple of 8
// STORE: It is unproven
// STORE-NEXT: pl.multiple_of(index, 8)
func.func @store() attributes {tpu.signature = () -> ()} {
  %wide = tpu.alloc "wide" "scratch" : memref<64x512xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %ones = arith.constant dense<1.0> : vector<8x128xf32>
  tpu.body {
    scf.for %i = %c0 to %c1 step %c1 {
      tpu.store %wide[%i, %c0], %ones sublanes [true, true, true, true, true, true, true, true]
          : memref<64x512xf32>, vector<8x128xf32>,
    }
  }
  return
}
