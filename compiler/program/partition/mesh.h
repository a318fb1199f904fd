// A mesh as the partitioner sees it. Shardy may split an array by part of an axis, so each axis is
// cut into its prime factors: ["data"=4, "model"=3] has the shape 2x2x3, and "data" is axes 0
// and 1.
#pragma once

#include "compiler/plan/sharding.h"
#include "compiler/program/ir/ir.h"

namespace tpusim::program {

using Axes = std::vector<int>;
using plan::Sharding;

class Mesh {
 public:
  /// Null is one device.
  explicit Mesh(sdy::MeshAttr named, StringRef name = "");

  const plan::Mesh& factors() const { return factors_; }
  int64_t partsOf(const Axes& axes) const { return plan::partsOf(factors_, axes); }

  /// Empty if the mesh has no such axis, or no such part of one.
  std::optional<Axes> axesOf(sdy::AxisRefAttr axis) const;
  /// The whole axes that these are parts of.
  SmallVector<sdy::AxisRefAttr> namesOf(const Axes& axes) const;

  /// A row for each set of devices that differ only along these axes, in the order of their parts.
  mlir::DenseIntElementsAttr groupsAlong(const Axes& axes, mlir::MLIRContext* context) const;
  /// For each device, its part along these axes, times `size`.
  SmallVector<int32_t> offsetsAlong(const Axes& axes, int64_t size) const;

 private:
  plan::Mesh factors_;
  /// For each of those.
  SmallVector<sdy::MeshAxisAttr> owners_;
};

/// As `kShardingAttr` has it, and back. An absent one splits nothing.
mlir::ArrayAttr attributeOf(const Sharding& sharding, mlir::MLIRContext* context);
Sharding shardingIn(mlir::Attribute attribute, int64_t rank, const plan::Mesh& mesh);

/// Of a partitioned module. There is always one.
std::vector<plan::Mesh> meshesOf(ModuleOp module);

}  // namespace tpusim::program
