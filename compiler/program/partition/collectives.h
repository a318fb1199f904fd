// Collectives along any axis of an array, in terms of `program.collective`, which works along the
// first. A small reduction becomes a gather and a local sum, which takes fewer rounds.
#pragma once

#include "compiler/program/ir/array_builder.h"

namespace tpusim::program {

/// A row for each group of devices.
using Groups = mlir::DenseIntElementsAttr;

Value allGather(ArrayBuilder& b, Value array, int64_t axis, Groups groups);
Value reduceScatter(ArrayBuilder& b, Value array, int64_t axis, StringRef combiner, Groups groups);
Value allReduce(ArrayBuilder& b, Value array, StringRef combiner, Groups groups);
Value allToAll(ArrayBuilder& b, Value array, int64_t split_axis, int64_t concat_axis,
               Groups groups);

/// What one of StableHLO's own collectives or ids stands for, on a mesh of this many devices. Empty
/// if `op` is something else.
Values expandCollective(ArrayBuilder& b, Operation* op, int devices);

}  // namespace tpusim::program
