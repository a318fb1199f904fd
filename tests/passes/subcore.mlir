// RUN: tpu-opt --tpu-import --tpu-expand-grid --canonicalize --tpu-split-subcore-vectors=device=v6e %s | FileCheck %s

// Two SparseCores of four vector subcores are eight cores.
// CHECK: tpu.cores = 8 {{.*}} tpu.subcores = array<i32: 2, 4, 0>
// Twelve elements are a vreg of eight lanes and one of four.
// CHECK: "tpu.load_lanes"{{.*}}count = 8 {{.*}} -> vector<1x8xf32>
// CHECK: "tpu.load_lanes"{{.*}}count = 4 {{.*}} -> vector<1x8xf32>
// CHECK-COUNT-2: arith.mulf {{.*}} : vector<1x8xf32>
// CHECK-COUNT-2: "tpu.store_lanes"
// The barrier is signals and waits.
// CHECK: tpu.sem_signal {{.*}} core_id
// CHECK-NOT: tpu.barrier
!own = memref<12xf32, #tpu.memory_space<vmem>>
func.func @squares(%core: i32, %subcore: i32, %own: !own) attributes {
    tpu.core_type = #tpu.core_type<sc_vector_subcore>, iteration_bounds = array<i64: 2, 4>, scratch_operands = 1,
    dimension_semantics = [#tpu.dimension_semantics<core_parallel>, #tpu.dimension_semantics<subcore_parallel>]} {
  %0 = arith.constant 0 : index
  %x = tpu.vector_load %own[%0] {strides = array<i32>} : !own, vector<12xf32>,
  %y = arith.mulf %x, %x : vector<12xf32>
  tpu.vector_store %own[%0], %y {strides = array<i32>} : !own, vector<12xf32>,
  tpu.barrier barrier_id(%0)
  return
}
