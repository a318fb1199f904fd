#include "traces/stalls.h"

#include "isa/timing.h"
#include "sim/events.h"

namespace tpusim::traces {
namespace {

struct Names {
  std::string_view key;
  std::string_view phrase;
};

constexpr EnumArray<StallReason, Names> kNames = {{{
    {"wait", "copies and signals"},
    {"operand", "the results of earlier instructions"},
    {"mxu", "the MXU"},
    {"vpu", "the VPU"},
    {"xlu", "the XLU"},
    {"eup", "the EUP"},
    {"branch", "the delay of a branch"},
    {"copy_setup", "the setup of a copy"},
    {"grid_step", "the setup of a grid step"},
}}};

StallReason unitOf(const isa::Instruction& instruction) {
  const isa::Pipe pipe = isa::infoOf(instruction.info().timing).pipe;
  if (isa::usesMxu(instruction.opcode)) return StallReason::kMxu;
  if (isa::unitKindOf(instruction.opcode) == "xlu" || pipe == isa::Pipe::kXlu)
    return StallReason::kXlu;
  const bool is_eup =
      pipe == isa::Pipe::kEup || isa::queuePoppedBy(instruction.opcode) == isa::Queue::kEup;
  return is_eup ? StallReason::kEup : StallReason::kVpu;
}

}  // namespace

std::string_view keyOf(StallReason reason) { return kNames[reason].key; }

std::string_view phraseOf(StallReason reason) { return kNames[reason].phrase; }

StallReason reasonOf(sim::Stall stall, const isa::Instruction& owner) {
  switch (stall) {
    case sim::Stall::kPipe: return unitOf(owner);
    case sim::Stall::kQueue:
      // A scalar that comes from a vreg waits for the move, and not for any unit's work.
      return isa::queuePoppedBy(owner.opcode) == isa::Queue::kScalar ? StallReason::kOperand
                                                                     : unitOf(owner);
    case sim::Stall::kBranch: return StallReason::kBranch;
    case sim::Stall::kSetup:
      return owner.opcode == isa::Opcode::kGridIndex ? StallReason::kGridStep
                                                     : StallReason::kCopySetup;
    case sim::Stall::kStoreToLoad:
    case sim::Stall::kOperand:
    case sim::Stall::kNone: break;
  }
  return StallReason::kOperand;
}

}  // namespace tpusim::traces
