#include "sim/core/core.h"

#include <fmt/ranges.h>

#include "isa/error.h"
#include "sim/memory/box.h"

namespace tpusim::sim {

using isa::Instruction;
using isa::Opcode;

Core::Core(const isa::Program& program, const isa::Generation& chip, const LaunchArrays& arrays,
           const LaunchOptions& options, Listener& listener, DmaPort start_dma)
    : program_(program),
      arrays_(arrays),
      options_(options),
      listener_(listener),
      start_dma_(std::move(start_dma)),
      scalars_(program, chip, memory_),
      clock_(program, chip, options.timing_cache_bundles, listener) {
  const bool with_values = !arrays.outputs.empty() || program.needs_values;
  for (const isa::Buffer& buffer : program.buffers)
    memory_.emplace_back(buffer, arrays, with_values);
  if (with_values) vectors_.emplace(chip, options.mxu_numerics, scalars_, memory_);
  if (options.checks) races_.emplace(program, memory_);
  if (options.checks && !arrays.outputs.empty())
    undefined_.emplace(program, chip, memory_, scalars_);
  for (const isa::Block& block : program.blocks) {
    auto& executed = executed_.emplace_back();
    for (const Instruction& instruction : block.instructions) {
      if (isa::endsBlock(instruction.opcode)) continue;
      if (with_values || isa::isScalarSide(instruction.opcode) || mayRace(instruction))
        executed.push_back(&instruction);
    }
  }
}

std::string Core::where() const {
  const isa::Site site = current_ ? program_.sites[current_->site] : isa::Site{};
  const Index& step = scalars_.gridStep();
  return fmt::format(
      "at {}, in kernel '{}' on chip 0, core 0{}", site.location(), program_.name,
      step.empty() ? "" : fmt::format(", during grid step ({})", fmt::join(step, ", ")));
}

bool Core::mayRace(const Instruction& instruction) const {
  return races_ && (isa::isLoad(instruction.opcode) || isa::isStore(instruction.opcode)) &&
         races_->watches(instruction.operands[isa::kBuffer].value);
}

void Core::execute(const Instruction& instruction) {
  current_ = &instruction;
  if (mayRace(instruction))
    races_->access(instruction, scalars_.readSigned(instruction.operands[isa::kBase]));
  if (isa::isScalarSide(instruction.opcode)) {
    if (undefined_) undefined_->onScalar(instruction);
    scalars_.execute(instruction);
  } else if (vectors_) {
    const Inputs inputs = vectors_->inputsOf(instruction);
    if (undefined_) undefined_->onVector(instruction, inputs);
    vectors_->execute(instruction, inputs);
  }
}

std::optional<int64_t> Core::run(int64_t now) {
  try {
    while (block_ < program_.blocks.size()) {
      if (!at_block_end_) runBlock();
      const auto& instructions = program_.blocks[block_].instructions;
      if (instructions.empty()) {
        ++block_;
      } else if (current_ = &instructions.back(); !leaveBlock(*current_, now)) {
        at_block_end_ = true;
        return current_->opcode == Opcode::kFence ? std::optional(clock_.now()) : std::nullopt;
      }
      at_block_end_ = false;
    }
    return std::nullopt;
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}\n  {}", error.what(), where()), error.code());
  }
}

void Core::runBlock() {
  for (const Instruction* instruction : executed_[block_]) execute(*instruction);
  clock_.runBlock(block_);
  if (clock_.now() > options_.max_cycles) {
    fail(ErrorKind::kFault, "the launch passed the limit of {} cycles: does a loop never end?",
         options_.max_cycles);
  }
  constexpr size_t kWorkPerPoll = 1 << 16;
  work_since_poll_ += 1 + executed_[block_].size();
  if (options_.poll && work_since_poll_ > kWorkPerPoll) {
    work_since_poll_ = 0;
    options_.poll();
  }
}

bool Core::leaveBlock(const Instruction& last, int64_t now) {
  const isa::Operands& in = last.operands;
  switch (last.opcode) {
    case Opcode::kBranch:
    case Opcode::kBranchUnless:
      if ((scalars_.read(in[1]) != 0) != (last.opcode == Opcode::kBranch)) break;
      block_ = in[0].value;
      return true;
    case Opcode::kDmaStart: startDma(last); break;
    case Opcode::kSignal:
      scalars_.semaphore(in[0], in[1]) += scalars_.readSigned(in[2]);
      last_raised_at_[&scalars_.semaphore(in[0], in[1])] = &last;
      break;
    case Opcode::kWait: {
      // Whatever the count holds arrived by `now`. So if that suffices, there is no need to let the
      // rest of the chip catch up.
      int64_t& count = scalars_.semaphore(in[0], in[1]);
      if (count < scalars_.readSigned(in[2])) return false;
      count -= scalars_.readSigned(in[2]);
      if (races_) races_->waited(&count, scalars_.readSigned(in[2]));
      clock_.waitUntil(now, block_);
      break;
    }
    case Opcode::kFence:
      if (now < clock_.now()) return false;
      break;
    default: break;
  }
  ++block_;
  return true;
}

/// The pipeline promises nothing of an output's slot once it has left, nor of the part of an
/// input's slot that an edge block does not fill.
void Core::trackCopy(const Box& source, const Box& target) {
  const auto slotOf = [](const Box& box) {
    Box slot{box.storage, Index(box.start.size(), 0), box.storage->buffer().type.shape};
    std::tie(slot.start[0], slot.size[0]) = std::pair(box.start[0], box.size[0]);
    return slot;
  };
  const auto isWindow = [&](const Box& box) {
    return !program_.blocks[block_].in_body && box.storage->buffer().space != isa::Space::kHbm &&
           !box.start.empty();
  };
  if (isWindow(target) && slotOf(target).size != target.size) undefined_->forget(slotOf(target));
  undefined_->onCopy(source, target);
  if (isWindow(source)) undefined_->forget(slotOf(source));
}

/// The data moves at once. A kernel that has no race cannot tell.
void Core::startDma(const Instruction& instruction) {
  const auto boxOf = [&](const isa::BoxOperands& operands) {
    Box box{&memory_[operands.buffer]};
    for (size_t i = 0; i < operands.bounds.size(); i += 2) {
      box.start.push_back(scalars_.readSigned(operands.bounds[i]));
      box.size.push_back(scalars_.readSigned(operands.bounds[i + 1]));
    }
    if (!box.inBounds()) fail(ErrorKind::kFault, "out of bounds: a DMA names {}", box.str());
    return box;
  };
  const isa::DmaOperands dma = isa::dmaOperandsOf(program_, instruction);
  const Box source = boxOf(dma.source);
  const Box target = boxOf(dma.target);
  if (product(source.size) != product(target.size)) {
    fail(ErrorKind::kFault, "DMA source and target shape mismatch: {} and {}", source.str(),
         target.str());
  }

  const isa::Buffer& from = source.storage->buffer();
  const isa::Buffer& to = target.storage->buffer();
  const auto hbmPieces = [](const Box& box) {
    return box.storage->buffer().space == isa::Space::kHbm ? box.pieces() : 0;
  };
  const DmaRequest request{
      .transfer = {.source = &from,
                   .target = &to,
                   .bytes = ceilDiv(product(source.size) * isa::bitsOf(from.type.format), 8),
                   .pieces = hbmPieces(source) + hbmPieces(target),
                   .start = clock_.now()},
      .semaphore = &scalars_.semaphore(dma.semaphore, dma.semaphore_index)};
  if (races_)
    races_->started(source, target, request.semaphore, request.transfer.bytes, instruction.site);
  if (undefined_) trackCopy(source, target);
  copy(source, target, instruction.site);
  last_raised_at_[request.semaphore] = &instruction;
  start_dma_(request);
}

int64_t Core::finish() {
  if (block_ < program_.blocks.size()) {
    const isa::Operands& in = current_->operands;
    fail(ErrorKind::kFault,
         "deadlock: the core waits for {}[{}] to reach {}, but it holds {} and no copy is under "
         "way\n  {}",
         program_.buffers[in[0].value].name, scalars_.read(in[1]), scalars_.readSigned(in[2]),
         scalars_.semaphore(in[0], in[1]), where());
  }
  for (Storage& storage : memory_) {
    const isa::Buffer& buffer = storage.buffer();
    for (int64_t i = 0; buffer.space == isa::Space::kSemaphore && i < storage.size(); ++i) {
      if (storage.semaphore(i) == 0) continue;
      current_ = last_raised_at_[&storage.semaphore(i)];
      throw Error(ErrorKind::kFault,
                  fmt::format("E0200: semaphore {}[{}] has a nonzero value upon exit from a Mosaic "
                              "kernel: {}\n  Wait for every "
                              "copy and signal. It was last raised {}",
                              buffer.name, i, storage.semaphore(i), where()),
                  "E0200");
    }
    if (arrays_.origins && buffer.output >= 0) {
      arrays_.origins->resize(arrays_.outputs.size());
      (*arrays_.origins)[buffer.output] = std::move(storage.origins());
    }
  }
  for (const Warning& warning : undefined_ ? undefined_->warnings() : std::vector<Warning>())
    listener_.warned(warning);
  clock_.flush();
  return clock_.now();
}

}  // namespace tpusim::sim
