// A module that JAX lowered from `shard_map`s becomes what one device runs. `@main` then takes and
// returns that device's parts, and says how they make up the whole arrays:
//
//     func.func @main(%x: tensor<8x128xf32> {tpu.sharding = [array<i64: 1, 0>, array<i64>]})
//         attributes {tpu.mesh = array<i64: 2, 4>}
//
// Here the 64 rows of `%x` are split over the mesh's second axis, and each part over its first.
#pragma once

#include "compiler/common/mlir.h"
#include "compiler/dialect/sdy.h"
#include "compiler/plan/plan.h"

namespace tpusim::compiler {

/// Follows the values of the `@main` that is being built into and out of `shard_map`s.
class ShardingTracker {
 public:
  /// An argument of `@main` takes the sharding, and the type, of its first use.
  void enter(sdy::ManualComputationOp map, ValueRange operands);
  void leave(sdy::ManualComputationOp map, ValueRange results);
  /// Writes the mesh and the shardings as attributes of `main`, and updates its type.
  void record(func::FuncOp main, ValueRange results) const;

 private:
  mlir::ArrayAttr axesOf(sdy::ManualComputationOp map, sdy::ShardingAttr sharding);

  sdy::MeshAttr mesh_;
  llvm::DenseMap<Value, mlir::ArrayAttr> shardings_;
};

/// Reads those attributes into the mesh, the inputs and the outputs of `plan`.
void readShardings(func::FuncOp main, plan::Plan& plan);

}  // namespace tpusim::compiler
