#include "sim/core/running_launch.h"

#include <algorithm>
#include <cstring>

#include "isa/error.h"
#include "isa/limits.h"
#include "sim/core/endings.h"
#include "sim/semantics/summation.h"

namespace tpusim::sim {
namespace {

/// The bytes that the simulator allocates for one device. Operands and results are not counted,
/// because the caller owns them.
double ownBytesOf(const isa::Program& program, bool with_values) {
  double bytes = 0;
  for (const isa::Buffer& buffer : program.buffers) {
    const auto elements = static_cast<double>(product(buffer.type.shape));
    if (buffer.space == isa::Space::kSemaphore) {
      bytes += elements * sizeof(Semaphore) * program.cores;
    } else if (buffer.space == isa::Space::kHbm) {
      if (buffer.input < 0 && (buffer.is_control_input || (with_values && buffer.output < 0)))
        bytes += elements * isa::hostBytesOf(buffer.type.format);
    } else if (buffer.view_of < 0 && isHeld(buffer, with_values)) {
      bytes += static_cast<double>(buffer.bytes()) * program.instancesOf(buffer);
    }
  }
  return bytes;
}

/// By how much the messages that are still on their way will raise a semaphore.
int64_t dueTo(const PersistentState& persistent, int handle, CoreId owner) {
  int64_t amount = 0;
  for (const Message& message : persistent.messages()) {
    for (const std::optional<SemaphoreUpdate>& update : {message.on_sent, message.on_landed}) {
      if (update && update->handle == handle && update->owner == owner) amount += update->amount;
    }
  }
  return amount;
}

}  // namespace

RunningLaunch::RunningLaunch(const Launch& launch, RunContext run)
    : context_{std::move(run), *launch.program} {
  const int devices = static_cast<int>(launch.devices.size());
  const isa::Program& program = context_.program;
  std::vector<LaunchArrays> arrays;
  std::vector<CoreId> ids;
  for (const Device& device : launch.devices) {
    arrays.push_back(launch.arrays ? launch.arrays(arrays.size()) : LaunchArrays());
    for (int core = 0; core < program.cores; ++core) ids.push_back({device.chip, core});
  }
  const bool wants_values = !arrays.front().outputs.empty();
  context_.with_values = wants_values || program.needs_values;
  if (context_.with_values) context_.inspector = launch.inspector;
  limits::requireHostMemory(ownBytesOf(program, context_.with_values) * devices,
                            fmt::format("the buffers of kernel '{}'", program.name));
  const auto warn = std::bind_front(&LaunchContext::warn, &context_);
  if (context_.options.checks)
    context_.races.emplace(program, ids, RacePolicy{context_.options.races, wants_values, warn});
  if (wants_values && context_.options.mxu_numerics == MxuNumerics::kAuto)
    std::ranges::for_each(doubtsAboutSums(program, context_.chip), warn);
  context_.data.emplace(program, context_.chip, context_.options, wants_values, warn);
  context_.decoded.emplace(program, context_.with_values,
                           context_.races ? &*context_.races : nullptr);
  if (context_.with_values) context_.work.emplace(context_.chip, context_.options);
  if (context_.with_values && !context_.inspector && arrays.front().origins.empty())
    context_.hot_blocks.emplace(program, *context_.work, launch.block_cache);

  for (const CoreId id : ids) {
    const int number = static_cast<int>(cores_.size());
    const size_t device = number / program.cores;
    const int sharer =
        number - id.core + program.holderOf({.space = isa::Space::kSharedVmem}, id.core);
    cores_.push_back(
        std::make_unique<Core>(context_, Position{id, number, launch.devices[device].id, devices},
                               arrays[device], sharer == number ? nullptr : cores_[sharer].get()));
    context_.listener.coreStarted(id, context_.start);
  }
  running_ = cores_.size();
  for (uint32_t number = 0; number < program.buffers.size(); ++number) {
    const isa::Buffer& buffer = program.buffers[number];
    if (!buffer.outlivesLaunch()) continue;
    std::vector<int32_t> handles = bindSemaphores(number);
    if (launch.handles && buffer.output >= 0) (*launch.handles)[buffer.output] = std::move(handles);
  }
}

/// Joins a buffer of semaphores to their counts in the persistent state.
std::vector<int32_t> RunningLaunch::bindSemaphores(uint32_t number) {
  const isa::Buffer& buffer = context_.program.buffers[number];
  PersistentState& persistent = context_.persistent;
  std::vector<int32_t> handles(product(buffer.type.shape));
  const size_t bytes = handles.size() * sizeof(int32_t);
  // A semaphore that no kernel has had yet, such as one from `pl.empty`, has no handle. It gets the
  // same new one on every core.
  std::vector<int32_t> fresh(handles.size());

  for (const auto& core : cores_) {
    const LaunchArrays& own = core->arrays();
    if (buffer.input >= 0) std::memcpy(handles.data(), own.inputs[buffer.input], bytes);
    for (size_t index = 0; buffer.barrier < 0 && index < handles.size(); ++index) {
      if (handles[index] > 0) continue;
      if (fresh[index] == 0) fresh[index] = persistent.newHandle();
      handles[index] = fresh[index];
    }
    if (buffer.output >= 0 && !own.outputs.empty())
      std::memcpy(own.outputs[buffer.output], handles.data(), bytes);
    for (int64_t index = 0; const int32_t stored : handles) {
      Semaphore& semaphore = core->state().memory[number].semaphore(index++);
      semaphore.handle =
          buffer.barrier >= 0 ? PersistentState::barrierHandle(buffer.barrier) : stored;
      semaphore.persistent_count =
          &persistent.semaphore(semaphore.handle, core->position().id).count;
      // An increment from an earlier kernel can satisfy a wait in this one, so the race checker
      // must count it as slack.
      const int64_t earlier =
          *semaphore.persistent_count + dueTo(persistent, semaphore.handle, core->position().id);
      if (context_.races && buffer.input >= 0 && earlier > 0) {
        const int own_number = core->position().number;
        context_.races->signalled(own_number, own_number, semaphore.persistent_count, earlier);
      }
    }
  }
  return handles;
}

void RunningLaunch::limitRaceChecker(const Core& core) {
  const int64_t most = context_.options.most_bytes_of_clocks;
  if (!context_.races || context_.races->bytesOfClocks() < most || !core.arrays().outputs.empty())
    return;
  context_.races.reset();
  context_.warn({"races-not-checked",
                 fmt::format("so many cores hear of each other that following them took {} MiB, so "
                             "the rest of this timing-only launch was not checked for data races. "
                             "Run the kernel on a smaller mesh for that",
                             most >> 20),
                 context_.program.locationOf(0)});
}

std::optional<int64_t> RunningLaunch::runToWait(Core& core, int64_t now) try {
  while (true) {
    limitRaceChecker(core);
    const Stop stop = core.run(now);
    if (const auto* copy = std::get_if<CopyRequest>(&stop)) {
      dispatcher_.dispatch(core, *copy);
    } else if (const auto* signal = std::get_if<SignalRequest>(&stop)) {
      dispatcher_.dispatch(core, *signal);
    } else if (const auto* fetch = std::get_if<FetchAndAddRequest>(&stop)) {
      dispatcher_.dispatch(core, *fetch);
    } else if (const auto* print = std::get_if<PrintRequest>(&stop)) {
      dispatcher_.dispatch(core, *print);
    } else {
      const auto* waiting = std::get_if<Waiting>(&stop);
      return waiting ? waiting->until : std::nullopt;
    }
  }
} catch (const Error& error) {
  fault(core, core.located(error));
}

void RunningLaunch::fault(Core& core, const Error& error) const {
  if (context_.inspector) context_.inspector->faulted(core.state(), error);
  throw Error(error);
}

std::optional<int64_t> RunningLaunch::run(size_t device, int number, int64_t now) {
  if (number >= context_.program.cores) return std::nullopt;
  Core& core = *cores_[device * context_.program.cores + number];
  if (core.hasFinished()) return std::nullopt;
  const std::optional<int64_t> until = runToWait(core, now);
  if (!core.hasFinished()) return until;
  end_ = std::max(end_, core.now());
  return --running_ == 0 ? std::optional(end_) : std::nullopt;
}

void RunningLaunch::finish() {
  dispatcher_.finish();
  try {
    checkEnding(context_, cores_);
  } catch (const Error& error) {
    fault(*cores_.front(), error);
  }
  if (context_.hot_blocks) context_.hot_blocks->finish();
  if (context_.inspector)
    std::ranges::copy(context_.inspector->warnings(), std::back_inserter(context_.warnings));
  for (const auto& core : cores_) {
    const LaunchArrays& arrays = core->arrays();
    if (arrays.origins.empty() || core->position().id.core > 0) continue;
    for (Storage& storage : core->state().memory) {
      const int output = storage.buffer().output;
      if (output >= 0) *arrays.origins[output] = std::move(storage.origins());
    }
  }
  for (const Warning& warning : context_.warnings) context_.listener.warned(warning);
}

void RunningLaunch::reportDeadlock() const {
  fault(**std::ranges::find_if_not(cores_, &Core::hasFinished), deadlockOf(cores_));
}

}  // namespace tpusim::sim
