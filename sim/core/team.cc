#include "sim/core/team.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "isa/error.h"
#include "isa/limits.h"
#include "sim/core/borrowing.h"
#include "sim/core/summation.h"

namespace tpusim::sim {
namespace {

/// Vector clocks grow with the square of the cores.
constexpr int kMostChipsCheckedWithoutValues = 256;
constexpr size_t kMostChipsNamed = 8;

std::string chipsText(const std::set<int>& chips) {
  const std::vector<int> named(
      chips.begin(),
      std::next(chips.begin(), static_cast<int>(std::min(chips.size(), kMostChipsNamed))));
  return fmt::format(
      "chip{} {}{}", chips.size() > 1 ? "s" : "", fmt::join(named, ", "),
      chips.size() > named.size() ? fmt::format(" and {} more", chips.size() - named.size()) : "");
}

/// What the simulator allocates for one device. Operands and results are the caller's.
double ownBytesOf(const isa::Program& program, bool with_values) {
  double bytes = 0;
  for (const isa::Buffer& buffer : program.buffers) {
    const auto elements = static_cast<double>(product(buffer.type.shape));
    if (buffer.space == isa::Space::kSemaphore) {
      bytes += elements * sizeof(Semaphore) * program.cores;
    } else if (buffer.space == isa::Space::kHbm) {
      if (buffer.input < 0 && (buffer.steers || (with_values && buffer.output < 0)))
        bytes += elements * isa::hostBytesOf(buffer.type.format);
    } else if (buffer.view_of < 0 && (with_values || buffer.space == isa::Space::kSmem)) {
      bytes += static_cast<double>(buffer.bytes()) * program.cores;
    }
  }
  return bytes;
}

/// By how much the messages that are still on their way will raise a semaphore.
int64_t dueTo(const Backlog& backlog, int handle, CoreId owner) {
  int64_t amount = 0;
  for (const Message& message : backlog.messages()) {
    for (const std::optional<Flag>& flag : {message.on_sent, message.on_landed}) {
      if (flag && flag->handle == handle && flag->owner == owner) amount += flag->amount;
    }
  }
  return amount;
}

}  // namespace

Team::Team(const Launch& launch, Surroundings surroundings)
    : commons_{std::move(surroundings), *launch.program, static_cast<int>(launch.devices.size())} {
  const isa::Program& program = commons_.program;
  std::vector<LaunchArrays> arrays;
  std::vector<CoreId> ids;
  for (const Device& device : launch.devices) {
    arrays.push_back(launch.arrays ? launch.arrays(arrays.size()) : LaunchArrays());
    for (int core = 0; core < program.cores; ++core) ids.push_back({device.chip, core});
  }
  const bool wants_values = !arrays.front().outputs.empty();
  commons_.with_values = wants_values || program.needs_values;
  limits::requireHostMemory(ownBytesOf(program, commons_.with_values) * commons_.devices,
                            fmt::format("the buffers of kernel '{}'", program.name));
  const auto warn = std::bind_front(&Commons::warn, &commons_);
  if (!wants_values && commons_.devices > kMostChipsCheckedWithoutValues) {
    commons_.warn({"races-not-checked",
                   fmt::format("a timing-only launch on more than {} chips is not checked for data "
                               "races. Run the kernel on a smaller mesh for that",
                               kMostChipsCheckedWithoutValues),
                   program.sites.empty() ? "" : program.sites.front().location()});
  } else if (commons_.options.checks) {
    commons_.races.emplace(program, ids, RacePolicy{commons_.options.races, wants_values, warn});
  }
  if (wants_values && commons_.options.mxu_numerics == MxuNumerics::kAuto)
    std::ranges::for_each(doubtsAboutSums(program, commons_.chip), warn);
  commons_.data.emplace(program, commons_.chip, commons_.options, wants_values, warn);
  chooseInstructions();

  for (const CoreId id : ids) {
    const size_t position = running_ / program.cores;
    commons_.cores.push_back(std::make_unique<Core>(commons_, static_cast<int>(running_++), id,
                                                    launch.devices[position].id, arrays[position]));
    commons_.listener.coreStarted(id, commons_.start);
  }
  commons_.backlog.results().clear();
  for (uint32_t number = 0; number < program.buffers.size(); ++number) {
    if (program.buffers[number].outlivesLaunch()) bindSemaphores(number, arrays);
  }
}

void Team::chooseInstructions() {
  const auto isWatched = [&](uint32_t buffer) {
    return commons_.races && commons_.races->watches(buffer);
  };
  for (const isa::Block& block : commons_.program.blocks) {
    auto footprints = footprintsOf(block, isWatched);
    const std::vector<bool> borrows = commons_.with_values
                                          ? loadsThatMayBorrow(block)
                                          : std::vector<bool>(block.instructions.size());
    std::vector<Step>& executed = commons_.executed.emplace_back();
    for (const isa::Instruction& instruction : block.instructions) {
      if (isa::endsBlock(instruction.opcode)) continue;
      const bool may_borrow = borrows[&instruction - block.instructions.data()];
      if (const auto found = footprints.find(&instruction); found != footprints.end()) {
        executed.push_back({&instruction,
                            &commons_.footprints.emplace_back(std::move(found->second)),
                            may_borrow});
      } else if (commons_.with_values || isa::isScalarSide(instruction.opcode)) {
        executed.push_back({&instruction, nullptr, may_borrow});
      }
    }
  }
}

/// Joins a buffer of semaphores to their counts in the backlog.
void Team::bindSemaphores(uint32_t number, const std::vector<LaunchArrays>& arrays) {
  const isa::Buffer& buffer = commons_.program.buffers[number];
  Backlog& backlog = commons_.backlog;
  std::vector<int32_t> handles(product(buffer.type.shape));
  const size_t bytes = handles.size() * sizeof(int32_t);
  if (buffer.input < 0 && buffer.output >= 0)
    std::ranges::generate(handles, [&] { return backlog.newHandle(); });

  for (size_t position = 0; position < commons_.cores.size(); ++position) {
    Core& core = *commons_.cores[position];
    const LaunchArrays& own = arrays[position / commons_.program.cores];
    if (buffer.input >= 0) std::memcpy(handles.data(), own.inputs[buffer.input], bytes);
    if (buffer.output >= 0 && !own.outputs.empty())
      std::memcpy(own.outputs[buffer.output], handles.data(), bytes);
    for (int64_t index = 0; const int32_t stored : handles) {
      if (buffer.barrier < 0 && stored <= 0) {
        badInput("{} of kernel '{}' must be a semaphore that an earlier kernel returned",
                 buffer.name, commons_.program.name);
      }
      Semaphore& semaphore = core.memory()[number].semaphore(index++);
      semaphore.handle = buffer.barrier >= 0 ? Backlog::barrierHandle(buffer.barrier) : stored;
      semaphore.lasting_count = &backlog.semaphore(semaphore.handle, core.id()).count;
      // What earlier kernels sent can satisfy a wait of this one, which then proves nothing.
      const int64_t earlier =
          *semaphore.lasting_count + dueTo(backlog, semaphore.handle, core.id());
      if (commons_.races && buffer.input >= 0 && earlier > 0) {
        const int own_number = static_cast<int>(position);
        commons_.races->signalled(own_number, own_number, semaphore.lasting_count, earlier);
      }
    }
  }
  if (buffer.output >= 0) backlog.results()[buffer.output] = handles;
}

std::optional<int64_t> Team::run(size_t device, int number, int64_t now) {
  if (number >= commons_.program.cores) return std::nullopt;
  Core& core = *commons_.cores[device * commons_.program.cores + number];
  if (core.hasFinished()) return std::nullopt;
  const std::optional<int64_t> until = core.run(now);
  if (!core.hasFinished()) return until;
  end_ = std::max(end_, core.now());
  return --running_ == 0 ? std::optional(end_) : std::nullopt;
}

void Team::finish() {
  for (const auto& core : commons_.cores) core->finish();
  for (const Warning& warning : commons_.warnings) commons_.listener.warned(warning);
}

std::string Team::raisersOf(uint32_t semaphore) const {
  const isa::Program& program = commons_.program;
  const isa::Operand wanted{isa::Kind::kBuffer, semaphore};
  std::set<std::string> lines;
  for (const isa::Block& block : program.blocks) {
    if (block.instructions.empty()) continue;
    const isa::Instruction& last = block.instructions.back();
    if (isa::endsBlock(last.opcode) && last.opcode != isa::Opcode::kWait &&
        std::ranges::count(last.operands, wanted) > 0)
      lines.insert(program.sites[last.site].location());
  }
  if (lines.empty()) return "Nothing in this kernel raises it.";
  return fmt::format("It can be raised at {}.", fmt::join(lines, " and "));
}

void Team::reportDeadlock() {
  // Cores that stand at the same wait are told together, under the first of them.
  std::vector<std::pair<Core*, std::set<int>>> groups;
  std::set<int> finished;
  for (const auto& core : commons_.cores) {
    if (core->hasFinished()) {
      finished.insert(core->id().chip);
      continue;
    }
    const auto group = std::ranges::find_if(groups, [&](const auto& it) {
      return it.first->current().site == core->current().site &&
             it.first->current().operands[0] == core->current().operands[0];
    });
    if (group == groups.end()) {
      groups.emplace_back(core.get(), std::set<int>());
    } else {
      group->second.insert(core->id().chip);
    }
  }
  std::string text;
  for (const auto& [core, others] : groups) {
    text += text.empty() ? fmt::format("deadlock: the core {} and no copy is under way",
                                       core->describeWait())
                         : fmt::format("\nAnother core {}", core->describeWait());
    text +=
        fmt::format("\n  {}\n  {}", core->where(), raisersOf(core->current().operands[0].value));
    if (!others.empty()) text += fmt::format(" More cores wait there, on {}.", chipsText(others));
  }
  if (!finished.empty()) text += fmt::format("\nCores have finished on {}.", chipsText(finished));
  throw Error(ErrorKind::kFault, text);
}

}  // namespace tpusim::sim
