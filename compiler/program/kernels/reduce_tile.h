#pragma once

#include "compiler/program/kernels/elements.h"

namespace tpusim::program {

/// Reduces one axis of the tiles of a reduction's inputs to size 1.
Tiles reduceTile(KernelBuilder& b, Elements& elements, hlo::ReduceOp reduction, Tiles tiles,
                 int axis);

}  // namespace tpusim::program
