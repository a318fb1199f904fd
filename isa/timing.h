// What an instruction occupies, and for how long. The scheduler plans with these rules and the
// simulator enforces them, so the two cannot disagree.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "isa/instruction.h"

namespace tpusim::isa {

struct Generation;

/// The kinds of issue slot in a bundle.
enum class Slot : uint8_t { kScalar, kVector, kLoad, kStore, kExtended, kPop, kMisc, kCount };
std::string_view nameOf(Slot slot);

/// A port of a unit that takes one instruction per interval.
enum class Pipe : uint8_t {
  kNone,
  kAdder,
  kMultiplier,
  kRandom,
  kEup,
  kXlu,
  kXluPop,
  kMatPush,
  kMatMul,
  kMatPop,
  kCount
};

/// A first-in first-out queue of results. Each MXU and each XLU has its own.
enum class Queue : uint8_t { kNone, kEup, kPermute, kReduce, kScalar, kTranspose, kMat, kCount };

/// The most MXUs or XLUs that a core may have.
constexpr int kMaxUnits = 16;
/// How many staging registers each MXU has for weights that wait to be latched.
constexpr int kStagingRegisters = 2;
/// The staging register that a push or a latch names.
inline uint32_t stagingRegisterOf(const Instruction& instruction) {
  return instruction.operands.back().value;
}

/// `sublanes` has a bit for each sublane of an access. Returns the sublanes that one instruction
/// can reach without a bank conflict, which are the first in each bank of VMEM. Line n is in bank n
/// mod `vmem_banks`.
uint32_t sublanesWithoutConflict(const Generation& chip, int64_t stride, uint32_t sublanes);

struct TimingClassInfo {
  std::string_view name;  ///< Its key under `[timing]` in a generation file; empty if it has none.
  Slot slot;
  Pipe pipe = Pipe::kNone;
  Queue fills = Queue::kNone;
};
const TimingClassInfo& infoOf(TimingClass timing);

Queue queuePoppedBy(Opcode opcode);
Opcode popOf(Queue queue);
/// "mxu" or "xlu" if the opcode must say which unit it uses, and otherwise empty.
std::string_view unitKindOf(Opcode opcode);
/// How many units the opcode can choose from.
int unitCount(const Generation& chip, Opcode opcode);
/// How many vregs a multiply gives.
int productVregs(const Generation& chip, Format lhs);
/// How many vregs of sums each MXU can keep.
int accumulatorVregs(const Generation& chip);
/// The accumulators that an instruction adds to or pops, in vregs: the first, and the end.
std::pair<int, int> accumulatorsOf(const Generation& chip, const Instruction& instruction);
/// How many results the instruction leaves in its queue.
int queuedResults(const Generation& chip, const Instruction& instruction);

struct Timing {
  bool free = false;  ///< Takes no slot, no pipe and no time.
  Slot slot = Slot::kMisc;
  Pipe pipe = Pipe::kNone;
  int interval = 0;  ///< Cycles until the pipe takes another instruction.
  int latency = 0;   ///< Cycles until the result can be used, or popped.
  /// Cycles of scalar work that the real compiler puts ahead of it, and that our listing leaves
  /// out: the addresses and bounds checks of a copy, and the pipeline's bookkeeping for a grid
  /// axis.
  int setup = 0;
};

/// The timing of an instruction. If its cause is `free_cause`, it takes no time, which is how a
/// report measures the cost of a cause.
Timing timingOf(const Generation& chip, const Instruction& instruction,
                std::optional<Cause> free_cause);

}  // namespace tpusim::isa
