#include "sim/core/endings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "isa/listing.h"

namespace tpusim::sim {
namespace {

constexpr size_t kMostChipsNamed = 8;

std::string chipsText(const std::set<int>& chips) {
  const std::vector<int> named(
      chips.begin(),
      std::next(chips.begin(), static_cast<int>(std::min(chips.size(), kMostChipsNamed))));
  return fmt::format(
      "chip{} {}{}", chips.size() > 1 ? "s" : "", fmt::join(named, ", "),
      chips.size() > named.size() ? fmt::format(" and {} more", chips.size() - named.size()) : "");
}

std::string raisersOf(const isa::Program& program, uint32_t semaphore) {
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

std::string describeWait(CoreState& core) {
  const isa::Operands& in = core.current->operands;
  return fmt::format("waits for {}[{}] to reach {}, but it holds {}",
                     core.program.buffers[in[0].value].name, core.read(in[1]),
                     core.readSigned(in[2]),
                     core.semaphore(in[0].value, core.readSigned(in[1])).count());
}

void checkSemaphores(LaunchContext& context, const Cores& cores, const Position& owner,
                     Storage& storage) {
  for (int64_t i = 0; i < storage.size(); ++i) {
    Semaphore& semaphore = storage.semaphore(i);
    if (!semaphore.raised_by || (semaphore.handle == 0 && semaphore.count() == 0)) continue;
    const std::string name = fmt::format("{}[{}]", storage.buffer().name, i);
    const CoreLocation raised = cores[semaphore.raised_on]->state().whereIs(semaphore.raised_by);
    if (semaphore.handle != 0) {
      PersistentState::Semaphore& persistent =
          context.persistent.semaphore(semaphore.handle, owner.id);
      persistent.name = name;
      persistent.raised = raised;
      continue;
    }
    if (!context.program.checks_semaphores) {
      context.warn({"semaphore-left-raised",
                    fmt::format("semaphore {} holds {} when the kernel ends. Its checks are "
                                "disabled, but on a TPU a later kernel may find that count",
                                name, semaphore.count()),
                    context.program.locationOf(semaphore.raised_by->site)});
      continue;
    }
    const std::string whose = semaphore.raised_on == owner.number
                                  ? ""
                                  : fmt::format(" of chip {}, {}", owner.id.chip,
                                                context.program.nameOfCore(owner.id.core));
    throw Error({.kind = ErrorKind::kFault,
                 .message = fmt::format(
                     "E0200: semaphore {}{} has a nonzero value upon exit from a Mosaic kernel: {}",
                     name, whose, semaphore.count()),
                 .code = "E0200",
                 .remedy = "Wait for every copy and signal. It was last raised " + raised.str(),
                 .location = raised.location,
                 .message_has_location = true,
                 .operation = isa::mnemonicOf(*semaphore.raised_by)});
  }
}

void checkOutputs(LaunchContext& context, Core& core) {
  const CoreId id = core.position().id;
  std::vector<Warning> warnings = core.checker().checkOutputs(
      fmt::format("chip {}, {}", id.chip, context.program.nameOfCore(id.core)));
  // All chips usually have the same undefined outputs, so only the first chip that has any is
  // reported.
  if (std::ranges::count(context.warnings, "undefined-output", &Warning::code) > 0) return;
  for (Warning& warning : warnings) {
    if (context.topology.chips() > 1)
      warning.message = fmt::format("On chip {}, {}", id.chip, warning.message);
    context.warnings.push_back(std::move(warning));
  }
}

}  // namespace

void checkEnding(LaunchContext& context, const Cores& cores) {
  for (const auto& core : cores) {
    for (Storage& storage : core->state().memory) {
      if (storage.buffer().space == isa::Space::kSemaphore)
        checkSemaphores(context, cores, core->position(), storage);
    }
    checkOutputs(context, *core);
  }
}

Error deadlockOf(const Cores& cores) {
  // Cores that are blocked at the same wait are reported together, under the first of them.
  struct Group {
    CoreState* first;
    std::set<int> other_chips;
  };
  std::vector<Group> groups;
  std::set<int> finished;
  for (const auto& core : cores) {
    const int chip = core->position().id.chip;
    if (core->hasFinished()) {
      finished.insert(chip);
      continue;
    }
    const isa::Instruction& wait = *core->state().current;
    const auto group = std::ranges::find_if(groups, [&](const Group& it) {
      return it.first->current->site == wait.site &&
             it.first->current->operands[0] == wait.operands[0];
    });
    if (group == groups.end()) {
      groups.push_back({&core->state()});
    } else {
      group->other_chips.insert(chip);
    }
  }
  ErrorFields error{.kind = ErrorKind::kFault, .message_has_location = true};
  std::string& text = error.message;
  for (const auto& [core, others] : groups) {
    const CoreLocation where = core->whereIs(core->current);
    if (text.empty()) {
      text = fmt::format("deadlock: the core {} and no copy is under way", describeWait(*core));
      error.location = where.location;
      error.operation = isa::mnemonicOf(*core->current);
    } else {
      text += fmt::format("\nAnother core {}", describeWait(*core));
    }
    text += fmt::format("\n  {}\n  {}", where.str(),
                        raisersOf(core->program, core->current->operands[0].value));
    if (!others.empty()) text += fmt::format(" More cores wait there, on {}.", chipsText(others));
  }
  if (!finished.empty()) text += fmt::format("\nCores have finished on {}.", chipsText(finished));
  return Error(std::move(error));
}

}  // namespace tpusim::sim
