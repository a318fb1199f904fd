#include "sim/core/core.h"

#include <algorithm>
#include <cmath>

#include "isa/listing.h"
#include "sim/core/scalar_unit.h"

namespace tpusim::sim {

using isa::Instruction;
using isa::Opcode;
using isa::Operand;

/// Allocates a core's buffers. A buffer that several cores share is stored by one of them.
static std::vector<Storage> memoryOf(const LaunchContext& context, CoreId id,
                                     const LaunchArrays& arrays) {
  std::vector<Storage> memory;
  memory.reserve(context.program.buffers.size());
  for (const isa::Buffer& buffer : context.program.buffers) {
    if (context.program.holderOf(buffer, id.core) != id.core || buffer.view_of >= 0) {
      memory.emplace_back(buffer);
    } else {
      memory.emplace_back(buffer, arrays, context.with_values, context.options.fresh_memory);
    }
  }
  return memory;
}

Core::Core(LaunchContext& context, Position position, const LaunchArrays& arrays, Core* sharer)
    : context_(context),
      arrays_(arrays),
      sharer_(sharer ? *sharer : *this),
      state_{context.program, position, memoryOf(context, position.id, arrays),
             std::vector(context.chip.registers[isa::Kind::kScalar], kPoison)},
      checker_(*context.data, state_, out_of_bounds_loads_),
      clock_(context.program, context.timings, context.listener, position.id, context.start) {
  if (context.with_values)
    vectors_ = std::make_unique<VectorUnit>(state_, out_of_bounds_loads_, *context.work);
}

Stop Core::run(int64_t now) {
  const std::vector<isa::Block>& blocks = state_.program.blocks;
  while (state_.block < blocks.size()) {
    if (!std::exchange(is_waiting_, false)) runBlock();
    const std::vector<Instruction>& instructions = blocks[state_.block].instructions;
    if (instructions.empty()) {
      ++state_.block;
      continue;
    }
    state_.current = &instructions.back();
    if (std::optional<Stop> stop = leaveBlock(instructions.back(), now)) return std::move(*stop);
  }
  has_finished_ = true;
  vectors_.reset();
  clock_.flush();
  context_.listener.gridRan(state_.grid_extents);
  context_.listener.coreFinished(position().id, clock_.now());
  return Finished();
}

void Core::receive(const Payload& payload, const Box& target) {
  if (payload.source.isEmpty()) return;
  const bool adds = payload.adds != isa::Format::kNone;
  const auto replace = [&](const Box& from, const Box& to) {
    payload.source_checker.onCopy(from, checker_, to, /*adds=*/false);
    copy(from, to, payload.site, payload.in_halves);
  };
  if (!adds && !payload.source.view && !target.view) return replace(payload.source, target);
  if (!adds) return replace(payload.source.simplified(), target.simplified());
  payload.source_checker.onCopy(payload.source, checker_, target, adds);
  if (!payload.source.storage->exists() || !target.storage->exists()) return;
  forEachRun(payload.source, target, [&](const Index& from, const Index& to, int count) {
    alignas(64) uint32_t codes[isa::TensorCore::kLanes];
    payload.source.read(from, count, codes);
    addTo(target, to, count, payload.adds, codes);
  });
}

InHalves Core::helpers() {
  if (!vectors_) return {};
  return std::bind_front(&WorkQueue::inParts, &*context_.work, 2);
}

Error Core::located(const Error& error) const {
  ErrorFields fields = error.fields();
  const CoreLocation where = state_.whereIs(state_.current);
  fields.context = where.context;
  if (!fields.location.empty()) return Error(std::move(fields));
  fields.location = where.location;
  if (!state_.current) return Error(std::move(fields));
  if (fields.kind == ErrorKind::kFault) fields.operation = isa::mnemonicOf(*state_.current);
  if (const std::string remedy = checker_.explain(*state_.current); !remedy.empty())
    fields.remedy += (fields.remedy.empty() ? "" : "\n  ") + remedy;
  return Error(std::move(fields));
}

//===-- Within a block -----------------------------------------------------===//

void Core::runBlock() {
  const LaunchOptions& options = context_.options;
  const std::span<const DecodedInstruction> block = context_.decoded->block(state_.block);
  if (context_.inspector) {
    executeInspected(block, *context_.inspector);
  } else if (!executeCompiled(block)) {
    for (const DecodedInstruction& decoded : block) execute(decoded);
  }
  if (context_.races) context_.races->endBlock();
  clock_.runBlock(state_.block);
  if (clock_.now() - context_.start > options.max_cycles) {
    throw Error(
        {.kind = ErrorKind::kFault,
         .message = fmt::format("the launch passed the limit of {} cycles: does a loop never end?",
                                options.max_cycles),
         .remedy = "If the kernel really takes so long, raise max_cycles (--max-cycles)."});
  }
  constexpr size_t kWorkPerPoll = 1 << 16;
  context_.work_since_poll += 1 + block.size();
  if (options.poll && context_.work_since_poll > kWorkPerPoll) {
    context_.work_since_poll = 0;
    options.poll();
  }
}

bool Core::executeCompiled(std::span<const DecodedInstruction> block) {
  if (!context_.hot_blocks) return false;
  const HotBlocks::CoreParts core{state_, *vectors_, checker_, out_of_bounds_loads_};
  if (!context_.hot_blocks->prepare(core)) return false;
  for (const DecodedInstruction& decoded : block) {
    if (decoded.is_scalar_side) {
      execute(decoded);
    } else if (decoded.footprint) {
      state_.current = decoded.instruction;
      showRaceChecker(decoded);
    }
  }
  context_.hot_blocks->runVectorSide(core);
  return true;
}

void Core::executeInspected(std::span<const DecodedInstruction> block, Inspector& inspector) {
  inspector.blockStarted(state_, clock_.now(), *clock_.timingOf(state_.block));
  for (const DecodedInstruction& decoded : block) {
    state_.current = decoded.instruction;
    inspector.before(state_);
    execute(decoded);
    inspector.after(state_, checker_);
  }
  const std::vector<Instruction>& instructions = state_.program.blocks[state_.block].instructions;
  if (instructions.size() > block.size()) {
    state_.current = &instructions.back();
    inspector.before(state_);
  }
  inspector.blockEnded(state_);
  inspector.leavingBlock(state_);
}

void Core::execute(const DecodedInstruction& decoded) {
  const Instruction& instruction = *decoded.instruction;
  state_.current = &instruction;
  if (decoded.uses_only_registers && checker_.areRegistersDefined()) {
    if (decoded.is_scalar_side) return executeScalar(instruction, state_, out_of_bounds_loads_);
    return vectors_->execute(instruction, vectors_->inputsOf(instruction));
  }
  if (decoded.footprint) showRaceChecker(decoded);
  if (instruction.opcode == Opcode::kDiscard && context_.races)
    context_.races->discard(position().number, instruction);
  if (instruction.opcode == Opcode::kCheckLoad) {
    checkLoad(decoded);
  } else if (isa::isLaneAccess(instruction.opcode)) {
    accessLanes(decoded);
  } else if (decoded.is_scalar_side) {
    if (checker_.onScalar(instruction)) executeScalar(instruction, state_, out_of_bounds_loads_);
  } else if (vectors_) {
    const Inputs inputs = vectors_->inputsOf(instruction);
    checker_.onVector(instruction, inputs);
    if (!decoded.may_borrow || !vectors_->borrow(instruction))
      vectors_->execute(instruction, inputs);
  }
}

void Core::showRaceChecker(const DecodedInstruction& decoded) {
  if (!context_.races) return;
  const Instruction& access = *decoded.instruction;
  const uint32_t buffer = access.operands[isa::kBuffer].value;
  if (out_of_bounds_loads_.includes(access)) {
    // Only the lines in bounds are checked for races. The rest is undefined whether or not a copy
    // is writing there.
    for (const AddressRange& lines : out_of_bounds_loads_.linesInside(access))
      context_.races->access(position().number, access, buffer, lines);
    return;
  }
  const int64_t base = state_.readSigned(access.operands[isa::kBase]);
  for (const auto& [first, end] : *decoded.footprint)
    context_.races->access(position().number, access, buffer, {base + first, base + end});
}

void Core::checkLoad(const DecodedInstruction& decoded) {
  if (checker_.onCheckLoad(*decoded.instruction)) catchUp(decoded);
}

void Core::catchUp(const DecodedInstruction& decoded) {
  const DecodedInstruction* first = context_.decoded->block(state_.block).data();
  for (const DecodedInstruction& earlier : std::span(first, &decoded))
    checker_.catchUp(*earlier.instruction);
}

/// A timing-only launch has no masks or positions, and gets here only for an access that needs
/// neither.
void Core::accessLanes(const DecodedInstruction& decoded) {
  const Instruction& instruction = *decoded.instruction;
  if (!checker_.areRegistersDefined()) {
    for (const Operand bound : isa::laneOperandsOf(instruction).box.bounds)
      checker_.checkControl(instruction, bound, "an address");
  }
  const Inputs inputs = vectors_ ? vectors_->inputsOf(instruction) : Inputs();
  LaneAccess access = laneAccessOf(instruction, state_, inputs[1], inputs[2]);
  const uint32_t buffer = instruction.operands[isa::kBuffer].value;
  Core& holder = access.box.buffer().space == isa::Space::kSharedVmem ? sharer_ : *this;
  access.box.storage = &holder.state_.memory[buffer];
  if (!access.out_of_bounds.empty() && isa::isLaneStore(instruction.opcode))
    fail(ErrorKind::kFault, "out of bounds: a store names {}", access.out_of_bounds);
  for (const LaneRun& run : access.runs) {
    if (run.is_inside) showRaceChecker(instruction, buffer, access.box, run.first, run.count);
  }
  if (!vectors_) return;
  if (!access.out_of_bounds.empty() && checker_.onLanesOutOfBounds(instruction, access))
    catchUp(decoded);
  if (&holder != this && checker_.followOutOfBoundsWith(holder.checker_)) catchUp(decoded);
  checker_.onLanes(instruction, access, holder.checker_);
  vectors_->accessLanes(instruction, access, inputs[0]);
}

void Core::showRaceChecker(const Instruction& instruction, uint32_t buffer, const Box& box,
                           const Index& first, int count) {
  if (!context_.races || !context_.races->watches(buffer)) return;
  box.forEachPart(first, count, [&](const isa::ViewPart& part) {
    const int64_t element = flatten(part.base, box.storage->buffer().type.shape);
    context_.races->access(position().number, instruction, buffer, {element, element + part.count});
  });
}

//===-- At the end of a block ----------------------------------------------===//

std::optional<Stop> Core::leaveBlock(const Instruction& last, int64_t now) {
  const isa::Operands& in = last.operands;
  std::optional<Stop> stop;
  switch (last.opcode) {
    case Opcode::kBranch:
    case Opcode::kBranchUnless:
      checker_.checkControl(last, in[1], "a branch or a trip count");
      if ((state_.read(in[1]) != 0) != (last.opcode == Opcode::kBranch)) break;
      state_.block = in[0].value;
      return stop;
    case Opcode::kStream:
    case Opcode::kStreamAdd:
    case Opcode::kDmaStart:
    case Opcode::kDmaRemote: stop = copyRequestOf(last); break;
    case Opcode::kSignal:
    case Opcode::kSignalRemote: stop = signalRequestOf(last); break;
    case Opcode::kFetchAndAdd:
      stop = fetchAndAddRequestOf(last);
      // The round trip is assumed to take as long as two signals.
      clock_.waitUntil(clock_.now() + 2 * context_.chip.ici.signal_latency, state_.block);
      break;
    case Opcode::kWait:
      is_waiting_ = !wait(last, now);
      if (is_waiting_) stop = Waiting();
      break;
    case Opcode::kFence:
      is_waiting_ = now < clock_.now();
      if (is_waiting_) stop = Waiting{clock_.now()};
      break;
    case Opcode::kDelay:
      checker_.checkControl(last, in[0], "a delay");
      clock_.waitUntil(
          clock_.now() + std::llround(state_.readSigned(in[0]) * context_.chip.clock_ghz),
          state_.block);
      break;
    case Opcode::kLog:
      // Only a launch that computes results prints, so the reruns that time it stay silent.
      if (!arrays_.outputs.empty()) stop = PrintRequest{state_.regionOf(isa::boxOperandsOf(last))};
      break;
    default: break;
  }
  if (!is_waiting_) ++state_.block;
  return stop;
}

bool Core::wait(const Instruction& instruction, int64_t now) {
  const isa::Operands& in = instruction.operands;
  const int64_t index = state_.readSigned(in[1]);
  const int64_t amount = state_.readSigned(in[2]);
  checker_.checkControl(instruction, in[2], "the amount of a wait");
  // A wait for zero does not touch its semaphore, so the index may be out of bounds.
  if (amount != 0 || state_.memory[in[0].value].has(index)) {
    if (amount != 0) checker_.checkControl(instruction, in[1], "the semaphore of a wait");
    // Everything in the count had arrived by `now`, and only this core subtracts from it. If the
    // count is enough, the core can go on without waiting for the rest of the run to catch up.
    int64_t& count = state_.semaphore(in[0].value, index).count();
    if (count < amount) return false;
    count -= amount;
    if (context_.races) context_.races->waited(position().number, &count, amount);
  }
  clock_.waitUntil(now, state_.block);
  return true;
}

int Core::peerAt(Operand device_operand, Operand core_operand) {
  if (!device_operand) return position().number;
  for (const Operand operand : {device_operand, core_operand})
    checker_.checkControl(*state_.current, operand, "which core to send to");
  int device = state_.readSigned(device_operand);
  if (context_.topology.isFolded() && device >= 0)
    device = context_.topology.positionInCell(device);
  const int core = state_.readSigned(core_operand);
  if (device < 0 || device >= position().devices) {
    fail(ErrorKind::kFault,
         "out of bounds: device {} does not exist. The launch has {}, with logical ids from 0",
         device, position().devices);
  }
  if (core < 0 || core >= state_.program.cores) {
    fail(ErrorKind::kFault,
         "out of bounds: core {} does not exist. The kernel runs on {} of each device", core,
         state_.program.cores);
  }
  return device * state_.program.cores + core;
}

std::optional<int> Core::namedChip(Operand device) {
  return device && context_.topology.isFolded() ? std::optional(state_.readSigned(device))
                                                : std::nullopt;
}

CopyRequest Core::copyRequestOf(const Instruction& instruction) {
  const isa::DmaOperands dma = isa::dmaOperandsOf(state_.program, instruction);
  CopyRequest request{.receiver = peerAt(dma.device, dma.core),
                      .is_remote = static_cast<bool>(dma.device),
                      .is_automatic = !state_.program.blocks[state_.block].in_body,
                      .source = state_.regionOf(dma.source),
                      .target = state_.regionOf(dma.target),
                      .landed = {dma.semaphore.value, state_.readSigned(dma.semaphore_index)}};
  request.named_chip = namedChip(dma.device);
  if (dma.sent_semaphore)
    request.sent = {dma.sent_semaphore.value, state_.readSigned(dma.sent_index)};

  const bool is_empty = std::ranges::count(request.source.size, 0) > 0;
  for (const isa::BoxOperands& box : {dma.source, dma.target}) {
    for (size_t i = 0; i < box.bounds.size(); i += 2) {
      checker_.checkControl(instruction, box.bounds[i + 1], "the size of a copy");
      if (!is_empty) checker_.checkControl(instruction, box.bounds[i], "the address of a copy");
    }
  }
  for (const Operand index : {dma.semaphore_index, dma.sent_index})
    checker_.checkControl(instruction, index, "the semaphore of a copy");
  if (dma.stream) request.rows = rowsOf(instruction, *dma.stream);
  return request;
}

StreamRows Core::rowsOf(const Instruction& instruction, const isa::StreamOperands& stream) {
  StreamRows rows{{}, stream.source_axis, stream.target_axis, stream.scatters};
  const Box list = state_.boxOf(state_.regionOf(stream.rows));
  if (list.isEmpty()) return rows;
  if (!list.inBounds())
    fail(ErrorKind::kFault, "out of bounds: a copy takes its rows from {}", list.str());
  if (!list.storage->exists())
    badInput("{} numbers the rows of a copy, but is not marked `steers`", list.buffer().name);
  forEachRun(list, list, [&](const Index& first, const Index& /*same*/, int count) {
    showRaceChecker(instruction, isa::baseOf(state_.program, stream.rows.buffer), list, first,
                    count);
    alignas(64) uint32_t codes[isa::TensorCore::kLanes];
    list.read(first, count, codes);
    for (const uint32_t code : std::span(codes, count)) {
      const bool is_skipped = stream.skipped && code == state_.read(stream.skipped);
      rows.numbers.push_back(is_skipped ? std::nullopt : std::optional(static_cast<int32_t>(code)));
    }
  });
  return rows;
}

FetchAndAddRequest Core::fetchAndAddRequestOf(const Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  checker_.checkControl(instruction, in[1], "an address");
  return {peerAt(isa::imm(position().device), in[3]), in[0].value, state_.readSigned(in[1]),
          state_.read(in[2]), in[4].value};
}

SignalRequest Core::signalRequestOf(const Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  const int receiver =
      instruction.opcode == Opcode::kSignal ? position().number : peerAt(in[3], in[4]);
  checker_.checkControl(instruction, in[1], "the semaphore of a signal");
  checker_.checkControl(instruction, in[2], "the amount of a signal");
  return {receiver,
          {in[0].value, state_.readSigned(in[1])},
          state_.readSigned(in[2]),
          instruction.opcode == Opcode::kSignal ? std::nullopt : namedChip(in[3])};
}

}  // namespace tpusim::sim
