// A pass that comes too early names the one that it needs.
// RUN: not tpu-opt --tpu-expand-grid %s 2>&1 | FileCheck %s --check-prefix=IMPORT
// RUN: not tpu-opt --tpu-legalize %s 2>&1 | FileCheck %s --check-prefix=IMPORT
// RUN: not tpu-opt --tpu-import --tpu-check-alignment %s 2>&1 | FileCheck %s --check-prefix=TILES
// RUN: not tpu-opt --tpu-import --tpu-assign-layouts %s 2>&1 | FileCheck %s --check-prefix=TILES
// RUN: not tpu-opt --tpu-import --tpu-search-layouts %s 2>&1 | FileCheck %s --check-prefix=TILES

// IMPORT: run --tpu-import first
// TILES: run --tpu-tile-memory first
func.func @clear(%out: memref<8x128xf32, #tpu.memory_space<vmem>>) {
  %first = arith.constant 0 : index
  %zeros = arith.constant dense<0.0> : vector<8x128xf32>
  vector.store %zeros, %out[%first, %first] : memref<8x128xf32, #tpu.memory_space<vmem>>, vector<8x128xf32>
  return
}
