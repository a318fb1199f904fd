#include "isa/instruction.h"

#include "isa/shape.h"
#include "isa/timing.h"

namespace tpusim::isa {

std::string_view nameOf(Cause cause) {
  constexpr EnumArray<Cause, std::string_view> kNames = {
      {"kernel", "cast", "compat", "relayout", "spill", "pipeline"}};
  return kNames[cause];
}

std::optional<Cause> causeNamed(std::string_view name) {
  for (const Cause cause : all<Cause>()) {
    if (nameOf(cause) == name) return cause;
  }
  return std::nullopt;
}

bool isScalarSide(Opcode opcode) {
  const TimingClass timing = infoOf(opcode).timing;
  return timing <= TimingClass::kScalarStore || timing >= TimingClass::kBranch;
}

bool isPure(Opcode opcode) {
  return infoOf(opcode).result != Kind::kNone && !isLoad(opcode) && !isLaneAccess(opcode) &&
         opcode != Opcode::kSemRead && !isPop(opcode);
}

bool isPop(Opcode opcode) {
  return opcode == Opcode::kPopAcc || queuePoppedBy(opcode) != Queue::kNone;
}

}  // namespace tpusim::isa
