// Why a core issues nothing. Reports total the cycles by these reasons, and timelines name them.
#pragma once

#include <cstdint>
#include <string_view>

#include "isa/instruction.h"

namespace tpusim::sim {
enum class Stall : uint8_t;
}  // namespace tpusim::sim

namespace tpusim::traces {

enum class StallReason : uint8_t {
  kWait,     ///< For a copy or a semaphore.
  kOperand,  ///< For an earlier instruction's result, or for a store that it loads.
  kMxu,      ///< For this and the next three: the unit is busy, or its result is not ready.
  kVpu,
  kXlu,
  kEup,
  kBranch,
  kCopySetup,
  kGridStep,
  kCount
};

/// The key in JSON, such as "copy_setup".
std::string_view keyOf(StallReason reason);
/// The text after "waits for", such as "the setup of a copy".
std::string_view phraseOf(StallReason reason);
/// Classifies a stall. `owner` is the instruction that held its bundle back.
StallReason reasonOf(sim::Stall stall, const isa::Instruction& owner);

}  // namespace tpusim::traces
