#include "sim/core/core.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "isa/error.h"
#include "sim/core/log.h"

namespace tpusim::sim {

using isa::Instruction;
using isa::Opcode;

void Commons::warn(Warning warning) {
  const auto isAlike = [&](const Warning& other) {
    return other.code == warning.code && other.location == warning.location;
  };
  if (std::ranges::none_of(warnings, isAlike)) warnings.push_back(std::move(warning));
}

/// The buffers that a core holds. A chip's first core holds its HBM.
static std::vector<Storage> memoryOf(const Commons& commons, CoreId id,
                                     const LaunchArrays& arrays) {
  std::vector<Storage> memory;
  memory.reserve(commons.program.buffers.size());
  for (const isa::Buffer& buffer : commons.program.buffers) {
    if ((buffer.space == isa::Space::kHbm && id.core > 0) || buffer.view_of >= 0) {
      memory.emplace_back(buffer);
    } else {
      memory.emplace_back(buffer, arrays, commons.with_values, commons.options.fresh_memory);
    }
  }
  return memory;
}

Core::Core(Commons& commons, int number, CoreId id, int device, const LaunchArrays& arrays)
    : commons_(commons),
      program_(commons.program),
      number_(number),
      id_(id),
      arrays_(arrays),
      memory_(memoryOf(commons, id, arrays)),
      scalars_(program_, commons.chip, memory_, stray_loads_, {device, commons.devices, id.core}),
      data_(*commons.data, memory_, scalars_, stray_loads_),
      clock_(program_, commons.timings, commons.listener, id, commons.start) {
  if (commons.with_values)
    vectors_ = std::make_unique<VectorUnit>(commons.chip, commons.options, scalars_, memory_);
}

std::string Core::placeOf(const Instruction* instruction) const {
  const isa::Site site = instruction ? program_.sites[instruction->site] : isa::Site{};
  const Index& step = scalars_.gridStep();
  const bool is_automatic =
      instruction && instruction->cause == isa::Cause::kPipeline && site.file.empty();
  return fmt::format(
      "at {}, in kernel '{}' on chip {}, core {}{}",
      is_automatic ? "the grid's pipeline" : site.location(), program_.name, id_.chip, id_.core,
      step.empty() ? "" : fmt::format(", during grid step ({})", fmt::join(step, ", ")));
}

void Core::showRaceChecker(const Step& step) {
  const Instruction& access = *step.instruction;
  if (stray_loads_.includes(access)) {
    // What it finds outside its buffer is undefined, whether or not a copy is writing there.
    for (const Stretch& lines : stray_loads_.linesInside(access))
      commons_.races->access(number_, access, lines);
    return;
  }
  const int64_t base = scalars_.readSigned(access.operands[isa::kBase]);
  for (const auto& [first, end] : *step.footprint)
    commons_.races->access(number_, access, {base + first, base + end});
}

void Core::checkLoad(const Step& step) {
  if (!data_.onCheckLoad(*step.instruction)) return;
  const Step* first = commons_.executed[block_].data();
  for (const Step& earlier : std::span(first, &step)) data_.catchUp(*earlier.instruction);
}

void Core::execute(const Step& step) {
  const Instruction& instruction = *(current_ = step.instruction);
  if (step.footprint && commons_.races) showRaceChecker(step);
  if (instruction.opcode == Opcode::kDiscard && commons_.races)
    commons_.races->discard(number_, instruction);
  if (instruction.opcode == Opcode::kCheckLoad) {
    checkLoad(step);
  } else if (step.is_scalar_side) {
    if (data_.onScalar(instruction)) scalars_.execute(instruction);
  } else if (vectors_) {
    const Inputs inputs = vectors_->inputsOf(instruction);
    data_.onVector(instruction, inputs);
    if (!step.may_borrow || !vectors_->borrow(instruction)) vectors_->execute(instruction, inputs);
  }
}

std::optional<int64_t> Core::run(int64_t now) {
  try {
    while (!hasFinished()) {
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
  } catch (const Error& error) {
    throw Error(
        error.kind(),
        fmt::format("{}\n  {}{}", error.what(), where(), current_ ? data_.explain(*current_) : ""),
        error.code());
  }
  vectors_.reset();  // Its threads would take time from the cores that still run.
  clock_.flush();
  commons_.listener.coreFinished(id_, clock_.now());
  return std::nullopt;
}

void Core::runBlock() {
  const LaunchOptions& options = commons_.options;
  for (const Step& step : commons_.executed[block_]) execute(step);
  if (commons_.races) commons_.races->endBlock();
  clock_.runBlock(block_);
  if (clock_.now() - commons_.start > options.max_cycles) {
    fail(ErrorKind::kFault, "the launch passed the limit of {} cycles: does a loop never end?",
         options.max_cycles);
  }
  constexpr size_t kWorkPerPoll = 1 << 16;
  commons_.work_since_poll += 1 + commons_.executed[block_].size();
  if (options.poll && commons_.work_since_poll > kWorkPerPoll) {
    commons_.work_since_poll = 0;
    options.poll();
  }
}

bool Core::wait(const Instruction& instruction, int64_t now) {
  const isa::Operands& in = instruction.operands;
  const int64_t amount = scalars_.readSigned(in[2]);
  data_.steers(instruction, in[2], "the amount of a wait");
  // A wait for nothing leaves its semaphore alone, so which one it names does not matter.
  if (amount != 0 || memory_[in[0].value].has(scalars_.readSigned(in[1]))) {
    if (amount != 0) data_.steers(instruction, in[1], "the semaphore of a wait");
    // Whatever the count holds arrived by `now`, and only this core takes from it. So if that
    // suffices, there is no need to let the rest of the run catch up.
    int64_t& count = scalars_.semaphore(in[0], in[1]);
    if (count < amount) return false;
    count -= amount;
    if (commons_.races) commons_.races->waited(number_, &count, amount);
  }
  clock_.waitUntil(now, block_);
  return true;
}

bool Core::leaveBlock(const Instruction& last, int64_t now) {
  const isa::Operands& in = last.operands;
  switch (last.opcode) {
    case Opcode::kBranch:
    case Opcode::kBranchUnless:
      data_.steers(last, in[1], "a branch or a trip count");
      if ((scalars_.read(in[1]) != 0) != (last.opcode == Opcode::kBranch)) break;
      block_ = in[0].value;
      return true;
    case Opcode::kDmaStart:
    case Opcode::kDmaRemote: startDma(last); break;
    case Opcode::kSignal:
    case Opcode::kSignalRemote: signal(last); break;
    case Opcode::kWait:
      if (!wait(last, now)) return false;
      break;
    case Opcode::kFence:
      if (now < clock_.now()) return false;
      break;
    case Opcode::kDelay:
      data_.steers(last, in[0], "a delay");
      clock_.waitUntil(
          clock_.now() + std::llround(scalars_.readSigned(in[0]) * commons_.chip.clock_ghz),
          block_);
      break;
    case Opcode::kLog:
      // Only a launch that computes results prints, so the reruns that time it stay silent.
      if (!arrays_.outputs.empty()) {
        const Box box = boxIn(*this, isa::boxOperandsOf(last)).box;
        if (!box.inBounds()) fail(ErrorKind::kFault, "out of bounds: a print names {}", box.str());
        fmt::print(stderr, "{}\n", logText(program_.sites[last.site].what, box));
      }
      break;
    default: break;
  }
  ++block_;
  return true;
}

std::string Core::describeWait() {
  const isa::Operands& in = current_->operands;
  return fmt::format("waits for {}[{}] to reach {}, but it holds {}",
                     program_.buffers[in[0].value].name, scalars_.read(in[1]),
                     scalars_.readSigned(in[2]), scalars_.semaphore(in[0], in[1]));
}

void Core::checkSemaphores(Storage& storage) {
  for (int64_t i = 0; i < storage.size(); ++i) {
    Semaphore& semaphore = storage.semaphore(i);
    const int handle = semaphore.handle;
    if (!semaphore.raised_on || (handle == 0 && semaphore.count() == 0)) continue;
    const std::string name = fmt::format("{}[{}]", storage.buffer().name, i);
    const std::string raised = semaphore.raised_on->placeOf(semaphore.raised_by);
    if (handle != 0) {
      Backlog::Semaphore& lasting = commons_.backlog.semaphore(handle, id_);
      std::tie(lasting.name, lasting.raised) = std::tie(name, raised);
      continue;
    }
    if (!program_.checks_semaphores) {
      commons_.warn({"semaphore-left-raised",
                     fmt::format("semaphore {} holds {} when the kernel ends. Its checks are "
                                 "disabled, but on a TPU a later kernel may find that count",
                                 name, semaphore.count()),
                     program_.locationOf(semaphore.raised_by->site)});
      continue;
    }
    const std::string owner =
        semaphore.raised_on == this ? "" : fmt::format(" of chip {}, core {}", id_.chip, id_.core);
    throw Error(ErrorKind::kFault,
                fmt::format("E0200: semaphore {}{} has a nonzero value upon exit from a Mosaic "
                            "kernel: {}\n  Wait for every copy and signal. It was last raised {}",
                            name, owner, semaphore.count(), raised),
                "E0200");
  }
}

void Core::finish() {
  for (const auto& [source, target, site] : deferred_) moveData(source, target, site);
  for (Storage& storage : memory_) {
    const isa::Buffer& buffer = storage.buffer();
    if (buffer.space == isa::Space::kSemaphore) checkSemaphores(storage);
    if (arrays_.origins && buffer.output >= 0 && id_.core == 0) {
      arrays_.origins->resize(arrays_.outputs.size());
      (*arrays_.origins)[buffer.output] = std::move(storage.origins());
    }
  }
  // Chips mostly have the same to say, so only the first that has anything says it.
  const auto isUndefined = [](const Warning& warning) {
    return warning.code == "undefined-output";
  };
  std::vector<Warning> warnings =
      data_.checkOutputs(fmt::format("chip {}, core {}", id_.chip, id_.core));
  if (std::ranges::any_of(commons_.warnings, isUndefined)) return;
  for (Warning& warning : warnings) {
    if (commons_.topology.chips() > 1)
      warning.message = fmt::format("On chip {}, {}", id_.chip, warning.message);
    commons_.warnings.push_back(std::move(warning));
  }
}

}  // namespace tpusim::sim
