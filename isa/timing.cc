#include "isa/timing.h"

#include "isa/generation.h"
#include "isa/shape.h"

namespace tpusim::isa {
namespace {

constexpr EnumArray<TimingClass, TimingClassInfo> kClasses = {{{
    {"scalar", Slot::kScalar},
    {"scalar_multiply", Slot::kScalar},
    {"scalar_divide", Slot::kScalar},
    {"scalar_compare", Slot::kScalar},
    {"scalar_load", Slot::kScalar},
    {"scalar_store", Slot::kScalar},
    {"vector", Slot::kVector},
    {"vector_add", Slot::kVector, Pipe::kAdder},
    {"vector_multiply", Slot::kVector, Pipe::kMultiplier},
    {"vector_select", Slot::kVector},
    {"sublane", Slot::kVector},
    {"random", Slot::kVector, Pipe::kRandom},
    {"mask", Slot::kMisc},
    {"load", Slot::kLoad},
    {"store", Slot::kStore},
    {"eup", Slot::kVector, Pipe::kEup, Queue::kEup},
    {"permute", Slot::kExtended, Pipe::kXlu, Queue::kPermute},
    {"reduce", Slot::kExtended, Pipe::kXlu, Queue::kReduce},
    {"to_scalar", Slot::kStore, Pipe::kNone, Queue::kScalar},
    {"pop", Slot::kPop},
    {"transpose", Slot::kExtended, Pipe::kXlu, Queue::kTranspose},
    {"transpose_pop", Slot::kPop, Pipe::kXluPop},
    {"mxu_push", Slot::kExtended, Pipe::kMatPush},
    {"mxu_latch", Slot::kExtended},
    {"mxu_multiply", Slot::kExtended, Pipe::kMatMul, Queue::kMat},
    {"mxu_pop", Slot::kPop, Pipe::kMatPop},
    {"branch", Slot::kScalar},
    {"", Slot::kScalar},
    {"", Slot::kMisc},
    {"", Slot::kMisc},
}}};

constexpr EnumArray<Queue, Opcode> kPops = {{Opcode::kCount, Opcode::kPopEup, Opcode::kPopPermute,
                                             Opcode::kPopReduce, Opcode::kPopScalar,
                                             Opcode::kPopTranspose, Opcode::kPopMat}};

}  // namespace

std::string_view nameOf(Slot slot) {
  constexpr EnumArray<Slot, std::string_view> kNames = {
      {"scalar", "vector", "load", "store", "extended", "pop", "misc"}};
  return kNames[slot];
}

const TimingClassInfo& infoOf(TimingClass timing) { return kClasses[timing]; }

Opcode popOf(Queue queue) { return kPops[queue]; }

Queue queuePoppedBy(Opcode opcode) {
  static constexpr auto kQueues = [] {
    EnumArray<Opcode, Queue> queues{};
    for (const Queue queue : all<Queue>()) {
      if (queue != Queue::kNone) queues[kPops[queue]] = queue;
    }
    return queues;
  }();
  return kQueues[opcode];
}

std::string_view unitKindOf(Opcode opcode) {
  if (usesMxu(opcode)) return "mxu";
  const Queue popped = queuePoppedBy(opcode);
  const Queue queue = popped == Queue::kNone ? infoOf(infoOf(opcode).timing).fills : popped;
  const bool xlu =
      queue == Queue::kPermute || queue == Queue::kReduce || queue == Queue::kTranspose;
  return xlu ? "xlu" : "";
}

int unitCount(const Generation& chip, Opcode opcode) {
  const std::string_view kind = unitKindOf(opcode);
  if (kind.empty()) return 1;
  return kind == "mxu" ? chip.mxu.count : chip.xlus;
}

uint32_t sublanesWithoutConflict(const Generation& chip, int64_t stride, uint32_t sublanes) {
  if (stride == 0 || stride == 1) return sublanes;  // No chip has fewer banks than sublanes.
  const int64_t period = chip.memory.vmem_banks / std::gcd(stride, chip.memory.vmem_banks);
  uint32_t reached = 0;
  for (uint32_t left = sublanes, busy = 0; left != 0; left &= left - 1) {
    const uint32_t bank = 1U << std::countr_zero(left) % period;
    if ((busy & bank) == 0) reached |= left & -left;
    busy |= bank;
  }
  return reached;
}

int productVregs(const Generation& chip, Format lhs) {
  return packingOf(lhs) * chip.mxu.side / TensorCore::kLanes;
}

int accumulatorVregs(const Generation& chip) {
  return chip.mxu.accumulators * chip.mxu.side / TensorCore::kLanes;
}

std::pair<int, int> accumulatorsOf(const Generation& chip, const Instruction& instruction) {
  if (instruction.opcode != Opcode::kMatMulAcc && instruction.opcode != Opcode::kPopAcc)
    return {0, 0};
  const int first = instruction.operands.back().asSigned();
  return {first, first + (instruction.result ? 1 : productVregs(chip, instruction.format))};
}

int queuedResults(const Generation& chip, const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kMatMul: return productVregs(chip, instruction.format);
    case Opcode::kVXposeEnd: return instruction.operands[1].asSigned();
    case Opcode::kMatMulAcc:
    case Opcode::kVXpose: return 0;
    default: return infoOf(instruction.info().timing).fills != Queue::kNone && !instruction.result;
  }
}

Timing timingOf(const Generation& chip, const Instruction& instruction,
                std::optional<Cause> free_cause) {
  if (instruction.opcode == Opcode::kGridIndex)
    return {.slot = Slot::kScalar, .setup = chip.setup.grid_axis};
  TimingClass timing_class = instruction.info().timing;
  if (timing_class == TimingClass::kVectorAdd && !isFloat(instruction.format))
    timing_class = TimingClass::kVector;
  if (timing_class == TimingClass::kFree ||
      (instruction.cause == free_cause && !endsBlock(instruction.opcode))) {
    return {.free = true};
  }
  const TimingClassInfo& info = infoOf(timing_class);
  Timing timing{.slot = info.slot,
                .pipe = info.pipe,
                .interval = chip.interval[timing_class],
                .latency = chip.latency[timing_class]};
  if (timing_class == TimingClass::kDma) timing.setup = chip.setup.dma;
  if (instruction.opcode == Opcode::kVGatherLane) timing.interval *= 2;
  if (info.pipe == Pipe::kMatMul) timing.interval = chip.mxu.multiply[instruction.format];
  if (info.pipe == Pipe::kMatPush) {
    timing.interval =
        chip.mxu.push[instruction.format] *
        (isTransposingPush(instruction.opcode) ? chip.mxu.transposing_push_factor : 1);
  }
  const bool is_alu = info.pipe == Pipe::kAdder || info.pipe == Pipe::kMultiplier;
  if (is_alu && timing.interval == 0) timing.pipe = Pipe::kNone;
  return timing;
}

}  // namespace tpusim::isa
