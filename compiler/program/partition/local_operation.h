#pragma once

#include "compiler/program/partition/factors.h"
#include "compiler/program/partition/reshard.h"

namespace tpusim::program {

/// For each factor of an operation, the axes of the mesh that split it.
using Split = std::vector<Axes>;

Sharding project(const Split& split, ArrayRef<int64_t> factors);
/// Those that split a summed factor.
Axes summedAxesOf(const Split& split, const Factors& factors);

/// Makes `op`, whose operands are already one device's parts, that device's share of the work.
/// Returns its part of each result.
Values makeLocal(Operation* op, const Mesh& mesh, const Factors& factors, const Split& split);

}  // namespace tpusim::program
