#include "sim/checks/races.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "isa/error.h"

namespace tpusim::sim {

struct TrackedCopy {
  std::array<HeldBox, 2> ends;  ///< The source, then the target.
  int core;
  const isa::Instruction* instruction;
  SentClock clock;
  std::optional<int> channel;
  /// The waits that first made sure of each.
  std::optional<Moment> sent;
  std::optional<Moment> landed;
  /// For each end, whether it is among the `users` and the `uses` of its history.
  std::array<bool, 2> is_counted{};
  std::array<bool, 2> is_recorded{};
  /// For each end, once they have been needed.
  std::array<std::vector<Stretch>, 2> stretches;
};

namespace {

bool isInHbm(const Box& box) { return box.storage->buffer().space == isa::Space::kHbm; }

/// Without an early exit, so that it compiles to SIMD.
bool anyUsers(std::span<const int32_t> users) {
  return std::accumulate(users.begin(), users.end(), 0, std::bit_or()) != 0;
}

}  // namespace

const HeldBox& RaceChecker::Use::memory() const { return copy->ends[writes]; }

const std::vector<Stretch>& RaceChecker::Use::stretches() const {
  std::vector<Stretch>& found = copy->stretches[writes];
  if (!found.empty()) return found;
  memory().box.forEachRange([&](int64_t first, int64_t end) { found.emplace_back(first, end); });
  normalize(found);
  return found;
}

bool RaceChecker::Use::isOverFor(const VectorClock& clock) const {
  return (copy->landed && copy->landed->isKnownTo(clock)) ||
         (!writes && copy->sent && copy->sent->isKnownTo(clock));
}

RaceChecker::RaceChecker(const isa::Program& program, std::vector<CoreId> cores)
    : program_(program),
      cores_(std::move(cores)),
      order_(static_cast<int>(cores_.size())),
      watched_(program.buffers.size()),
      shared_(program.buffers.size()),
      histories_(cores_.size(), std::vector<History>(program.buffers.size())) {
  std::vector<bool> copied_to(program.buffers.size());
  for (const isa::Block& block : program.blocks) {
    if (block.instructions.empty() || !isa::isDma(block.instructions.back().opcode)) continue;
    const isa::DmaOperands dma = isa::dmaOperandsOf(program, block.instructions.back());
    const uint32_t target = isa::baseOf(program, dma.target.buffer);
    copied_to[target] = true;
    if (dma.device) shared_[target] = true;
    if (block.in_body || dma.device)
      watched_[isa::baseOf(program, dma.source.buffer)] = watched_[target] = true;
  }
  for (size_t number = 0; number < program.buffers.size(); ++number) {
    const isa::Buffer& buffer = program.buffers[number];
    sizes_.push_back(addressesIn(buffer));
    if (buffer.space != isa::Space::kHbm) continue;
    const bool is_aliased = buffer.input >= 0 && buffer.output >= 0;
    shared_[number] = shared_[number] || (program.cores > 1 && (is_aliased || !buffer.cleared));
    watched_[number] = copied_to[number] && (watched_[number] || is_aliased || shared_[number]);
  }
}

uint32_t RaceChecker::numberOf(const Box& box) const {
  return &box.storage->buffer() - program_.buffers.data();
}

RaceChecker::UseRange RaceChecker::usesNear(const HeldBox& memory) {
  History& history = historyOf(memory);
  const auto [first, last] = memory.box.extent();
  return {history.uses.lower_bound(first - history.reach), history.uses.upper_bound(last)};
}

std::string RaceChecker::on(int core) const {
  if (cores_.size() == 1) return "";
  return fmt::format(" on chip {}, core {}", cores_[core].chip, cores_[core].core);
}

std::string RaceChecker::originOf(const TrackedCopy& copy) const {
  const isa::Site& site = program_.sites[copy.instruction->site];
  const bool is_automatic = copy.instruction->cause == isa::Cause::kPipeline;
  return (is_automatic ? "by the grid's pipeline" : "at " + site.location()) + on(copy.core);
}

std::string RaceChecker::describe(const Use& use) const {
  const HeldBox& memory = use.memory();
  const bool is_elsewhere = isInHbm(memory.box)
                                ? cores_[memory.core].chip != cores_[use.copy->core].chip
                                : memory.core != use.copy->core;
  return memory.box.str() + (is_elsewhere ? on(memory.core) : "");
}

void RaceChecker::report(const std::string& action, const Use& other) const {
  const bool is_split_output = program_.cores > 1 && !program_.communicates() &&
                               isInHbm(other.memory().box) &&
                               other.memory().box.storage->buffer().output >= 0;
  fail(ErrorKind::kFault,
       "data race: {} while a copy may still be {} {}\n  That copy was started {}. Wait for it "
       "first; copies that share a semaphore must all be awaited.{}",
       action, other.writes ? "writing" : "reading", describe(other), originOf(*other.copy),
       is_split_output ? "\n  Two cores share this grid: an axis is \"parallel\" only if its steps "
                         "write different parts of each output."
                       : "");
}

void RaceChecker::check(const Use& use) {
  const TrackedCopy& copy = *use.copy;
  for (const auto& [first, other] : usesNear(use.memory())) {
    if (other.copy == use.copy || (!use.writes && !other.writes)) continue;
    if (!other.memory().box.overlaps(use.memory().box) || other.isOverFor(*copy.clock)) continue;
    if (use.writes && other.writes && copy.channel && copy.channel == other.copy->channel) continue;
    report(fmt::format("a copy, started {}, {} {}", originOf(copy), use.writes ? "writes" : "reads",
                       describe(use)),
           other);
  }
  if (use.writes && !isInHbm(use.memory().box)) checkAccesses(use);
}

void RaceChecker::checkAccesses(const Use& use) {
  const HeldBox& target = use.memory();
  for (const bool stores : {true, false}) {
    const LineTable<Access>& accesses = historyOf(target).accesses[stores];
    for (const Stretch& stretch : use.stretches()) {
      const std::span<const Access> part = accesses.read(stretch);
      const auto access = std::ranges::find_if(part, [&](const Access& last) {
        return !Moment{target.core, last.epoch}.isKnownTo(*use.copy->clock);
      });
      if (access == part.end()) continue;
      fail(
          ErrorKind::kFault,
          "data race: a copy, started {}, writes {} while the kernel there may be {} it\n  "
          "That access is at {}. It must either precede a signal that the sender awaits, or follow "
          "a wait that only this copy can satisfy.",
          originOf(*use.copy), describe(use), stores ? "writing" : "reading",
          program_.sites[access->site].location());
    }
  }
}

void RaceChecker::setCounted(const Use& use, bool is_counted) {
  const Box& box = use.memory().box;
  if (isInHbm(box) || std::exchange(use.copy->is_counted[use.writes], is_counted) == is_counted)
    return;
  LineTable<int32_t>& users = historyOf(use.memory()).users[use.writes];
  for (const Stretch& stretch : use.stretches()) {
    for (int32_t& count : users.write(stretch, box.storage->size())) count += is_counted ? 1 : -1;
  }
}

/// The use replaces those that are over and that it covers: whatever would race with one of them
/// races with it too.
void RaceChecker::record(const Use& use) {
  setCounted(use, true);
  if (std::exchange(use.copy->is_recorded[use.writes], true)) return;
  History& history = historyOf(use.memory());
  const UseRange near = usesNear(use.memory());
  for (auto entry = near.begin(); entry != near.end();) {
    const Use& other = entry->second;
    if ((use.writes || !other.writes) && use.memory().box.contains(other.memory().box) &&
        other.isOverFor(*use.copy->clock)) {
      setCounted(other, false);
      other.copy->is_recorded[other.writes] = false;
      entry = history.uses.erase(entry);
    } else {
      ++entry;
    }
  }
  const auto [first, last] = use.memory().box.extent();
  history.reach = std::max(history.reach, last - first);
  history.uses.emplace(first, use);
}

/// The holder has seen the use end. Only other cores can still race with it.
void RaceChecker::retire(const Use& use) {
  if (!use.copy->is_recorded[use.writes]) return;
  setCounted(use, false);
  if (shared_[numberOf(use.memory().box)]) return;
  auto& uses = historyOf(use.memory()).uses;
  auto entry = uses.lower_bound(use.memory().box.extent().first);
  while (entry->second.copy != use.copy || entry->second.writes != use.writes) ++entry;
  uses.erase(entry);
  use.copy->is_recorded[use.writes] = false;
}

void RaceChecker::conclude(int core, const Ending& ending) {
  std::optional<Moment>& moment = ending.is_landing ? ending.copy->landed : ending.copy->sent;
  if (moment) return;
  moment = order_.now(core);
  if (ending.is_landing) retire({ending.copy, true});
  if (ending.copy->core == core) retire({ending.copy, false});
}

void RaceChecker::raise(int owner, const int64_t* semaphore, Raise raise) {
  const Endings doubted = order_.raise(owner, semaphore, std::move(raise));
  for (const Ending& ending : doubted)
    (ending.is_landing ? ending.copy->landed : ending.copy->sent).reset();
  for (const Ending& ending : doubted) {
    const Use use{ending.copy, ending.is_landing};
    // One that is no longer recorded was overwritten in good order, or is in private memory.
    if (!ending.copy->is_recorded[use.writes]) continue;
    check(use);
    setCounted(use, true);
  }
}

void RaceChecker::started(int core, const CopyEnd& source, const CopyEnd& target,
                          const isa::Instruction& dma) {
  if (!watched_[numberOf(source.memory.box)] && !watched_[numberOf(target.memory.box)]) return;
  const auto copy = std::make_shared<TrackedCopy>(
      TrackedCopy{{source.memory, target.memory}, core, &dma, order_.release(core)});
  if (cores_[core].chip != cores_[target.owner].chip) {
    copy->channel = core * static_cast<int>(cores_.size()) + target.owner;
    channels_[*copy->channel].push_back(copy);
  }
  for (const CopyEnd* end : {&source, &target}) {
    if (!end->semaphore) continue;
    raise(end->owner, end->semaphore,
          {core, copy->clock, end->amount, end->is_whole, copy->channel,
           Ending{copy, end == &target}});
  }
  for (const bool writes : {false, true}) {
    const Use use{copy, writes};
    if (!watched_[numberOf(use.memory().box)]) continue;
    check(use);
    record(use);
  }
}

void RaceChecker::signalled(int core, int owner, const int64_t* semaphore, int64_t amount) {
  raise(owner, semaphore, {core, order_.release(core), amount});
}

void RaceChecker::waited(int core, const int64_t* semaphore, int64_t amount) {
  for (const Ending& ending : order_.wait(core, semaphore, amount)) {
    if (ending.is_landing && ending.copy->channel) {
      // Those ahead of it in its channel have landed too, whatever their semaphores.
      auto& channel = channels_[*ending.copy->channel];
      const auto last = std::ranges::find(channel, ending.copy);
      if (last != channel.end()) {
        std::for_each(channel.begin(), last, [&](const auto& ahead) { conclude(core, {ahead}); });
        channel.erase(channel.begin(), last + 1);
      }
    }
    conclude(core, ending);
  }
}

/// The counts say that a copy may be using the stretch. The core may know better, from a signal.
void RaceChecker::resolve(int core, const isa::Instruction& instruction, Stretch stretch) {
  const uint32_t buffer = instruction.operands[isa::kBuffer].value;
  const bool stores = isa::isStore(instruction.opcode);
  const auto meets = [&](const Stretch& other) {
    return std::max(stretch.first, other.first) < std::min(stretch.second, other.second);
  };
  for (const auto& [first, use] : histories_[core][buffer].uses) {
    if (use.isOverFor(order_.clockOf(core))) {
      setCounted(use, false);
    } else if ((stores || use.writes) && std::ranges::any_of(use.stretches(), meets)) {
      report(fmt::format("the kernel {} {}", stores ? "writes" : "reads",
                         program_.buffers[buffer].name),
             use);
    }
  }
}

void RaceChecker::access(int core, const isa::Instruction& instruction, Stretch stretch) {
  const uint32_t number = instruction.operands[isa::kBuffer].value;
  const bool stores = isa::isStore(instruction.opcode);
  History& history = histories_[core][number];
  if (shared_[number]) {
    std::ranges::fill(history.accesses[stores].write(stretch, sizes_[number]),
                      Access{order_.now(core).epoch, instruction.site});
  }
  auto& [readers, writers] = history.users;
  if (anyUsers(writers.read(stretch)) || (stores && anyUsers(readers.read(stretch))))
    resolve(core, instruction, stretch);
}

}  // namespace tpusim::sim
