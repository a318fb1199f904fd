// In-order issue with interlocks: a bundle issues in the first cycle in which every instruction in
// it can, and at most one issues per cycle.
#pragma once

#include <boost/container/small_vector.hpp>

#include <cstdint>
#include <utility>

#include "isa/generation.h"
#include "isa/program.h"
#include "sim/events.h"

namespace tpusim::sim {

/// The registers and pipes that are still busy, each with its remaining cycles. The times are
/// relative, so the same state recurs in every iteration of a loop and can be used as a cache key.
using Pending = boost::container::small_vector<std::pair<int32_t, int32_t>, 8>;

/// Times one block. `pending` is the state on entry, and becomes the state on exit.
BlockTiming issueBlock(const isa::Program& program, const isa::Generation& chip, uint32_t block,
                       Pending& pending);

}  // namespace tpusim::sim
