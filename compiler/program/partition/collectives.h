// Builds collectives along any axis of an array from `program.collective`, which works along the
// first axis. A small all-reduce becomes an all-gather and a local sum, which takes fewer rounds.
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

/// Expands one of StableHLO's own collectives, or its device id, for a mesh of this many devices.
/// Returns nothing if `op` is any other operation.
Values expandCollective(ArrayBuilder& b, Operation* op, int devices);

}  // namespace tpusim::program
