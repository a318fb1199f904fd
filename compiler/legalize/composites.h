// Operations that are made of simpler ones.
#pragma once

#include "compiler/legalize/policy.h"

namespace tpusim::compiler {

/// Expands an argmax or an argmin into a reduction that finds the extreme value, and one that finds
/// its index.
void expandReduceIndex(tpu::ReduceIndexOp reduction, const isa::Generation& chip);

/// A roll by an amount that is not a constant becomes a roll and a select for each bit of the
/// amount. Along whole vregs of lanes, a roll by less than 128 stays, because the XLU does that in
/// one step.
void expandRoll(tpu::RotateOp roll, const isa::Generation& chip);

/// Rewrites a gather so that its elements and indices have 32 bits, and it gathers along one axis
/// that has more than one element.
void expandGather(tpu::GatherOp gather, const isa::Generation& chip);

/// Adds the low random bits to those that the narrow format drops, and truncates. How the chip uses
/// the bits is not public, so this is assumed.
void expandStochasticConvert(tpu::StochasticConvertOp convert, const Policy& policy);

}  // namespace tpusim::compiler
