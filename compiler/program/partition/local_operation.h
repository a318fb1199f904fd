// Rewrites an operation on whole arrays into the operation that one device does on its parts.
#pragma once

#include "compiler/program/partition/factors.h"
#include "compiler/program/partition/reshard.h"

namespace tpusim::program {

/// For each factor of an operation, the axes of the mesh that split it.
using Split = std::vector<Axes>;

/// The sharding of an operand or a result whose axes are these factors.
Sharding project(const Split& split, ArrayRef<int64_t> factors);
/// The mesh axes that split a summed factor. The devices along them hold partial results.
Axes summedAxesOf(const Split& split, const Factors& factors);

/// Turns `op` into one device's share of the work. Its operands must already be that device's
/// parts. Returns the device's part of each result.
Values makeLocal(Operation* op, const Mesh& mesh, const Factors& factors, const Split& split);

}  // namespace tpusim::program
