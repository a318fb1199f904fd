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
  /// A null `named` gives the mesh of one device.
  explicit Mesh(sdy::MeshAttr named, StringRef name = "");

  const plan::Mesh& factors() const { return factors_; }
  int64_t partsOf(const Axes& axes) const { return plan::partsOf(factors_, axes); }

  /// The prime factors that a named axis, or a part of one, consists of. Empty if the mesh has no
  /// such axis.
  std::optional<Axes> axesOf(sdy::AxisRefAttr axis) const;
  /// The named axes that these factors belong to.
  SmallVector<sdy::AxisRefAttr> namesOf(const Axes& axes) const;

  /// A row for each set of devices that differ only along these axes, in the order of their parts.
  mlir::DenseIntElementsAttr groupsAlong(const Axes& axes, mlir::MLIRContext* context) const;
  /// For each device, the index of its part along these axes, multiplied by `size`.
  SmallVector<int32_t> offsetsAlong(const Axes& axes, int64_t size) const;

 private:
  plan::Mesh factors_;
  /// The named axis that each factor belongs to.
  SmallVector<sdy::MeshAxisAttr> owners_;
};

/// Convert a sharding to and from the form of `kShardingAttr`. A missing attribute means
/// replicated.
mlir::ArrayAttr attributeOf(const Sharding& sharding, mlir::MLIRContext* context);
Sharding shardingIn(mlir::Attribute attribute, int64_t rank, const plan::Mesh& mesh);

/// The meshes of a partitioned module. There is always at least one.
std::vector<plan::Mesh> meshesOf(ModuleOp module);

}  // namespace tpusim::program
