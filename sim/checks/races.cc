#include "sim/checks/races.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "isa/error.h"

namespace tpusim::sim {

namespace {

bool isInHbm(const Box& box) { return box.storage->buffer().space == isa::Space::kHbm; }

/// Whether the box is in a memory that belongs to no one core.
bool isInCommonMemory(const Box& box) {
  return isInHbm(box) || box.buffer().space == isa::Space::kSharedVmem;
}

/// Whether any count is not zero. The loop has no early exit, so that it compiles to SIMD.
bool anyUsers(std::span<const int32_t> users) {
  return std::accumulate(users.begin(), users.end(), 0, std::bit_or()) != 0;
}

/// Whether `refill` fetches into a buffer from the very array that `store` writes it back to.
bool isRefill(const TrackedCopy& refill, const TrackedCopy& store) {
  const auto& [array, buffer] = refill.ends;
  const auto& [stored, target] = store.ends;
  return refill.core == store.core && buffer.core == refill.core && isInHbm(array.box) &&
         !isInHbm(buffer.box) && array.box.storage == target.box.storage &&
         refill.instruction->opcode == isa::Opcode::kDmaStart &&
         store.instruction->opcode == isa::Opcode::kDmaStart;
}

/// The words of some lines of VMEM, or of some elements of SMEM.
std::span<const uint32_t> wordsOf(const Storage& storage, AddressRange range) {
  const int64_t width = storage.buffer().space == isa::Space::kVmem ? isa::TensorCore::kLanes : 1;
  return {&storage.word(range.first * width), &storage.word(range.second * width)};
}

}  // namespace

const HeldBox& RaceChecker::Use::memory() const { return copy->ends[writes]; }

const AddressRanges& RaceChecker::Use::ranges() const {
  AddressRanges& found = copy->ranges[writes];
  if (!found.empty()) return found;
  memory().box.forEachRange([&](int64_t first, int64_t end) { append(found, {first, end}); });
  if (found.size() > 1) normalize(found);
  return found;
}

bool RaceChecker::Use::isOverFor(const VectorClock& clock) const {
  return (copy->landed && clock.knows(*copy->landed)) ||
         (!writes && copy->sent && clock.knows(*copy->sent));
}

RaceChecker::RaceChecker(const isa::Program& program, std::vector<CoreId> cores, RacePolicy policy)
    : program_(program),
      cores_(std::move(cores)),
      policy_(std::move(policy)),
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
    shared_[number] = shared_[number] || program.instancesOf(buffer) < program.cores;
    if (buffer.space != isa::Space::kHbm) continue;
    const bool is_aliased = buffer.input >= 0 && buffer.output >= 0;
    watched_[number] = copied_to[number] && (watched_[number] || is_aliased || shared_[number]);
  }
}

uint32_t RaceChecker::numberOf(const Box& box) const {
  return &box.storage->buffer() - program_.buffers.data();
}

std::pair<int64_t, int64_t> RaceChecker::History::cellsOf(const Box& box) {
  if (box.view) return cellsOf(box.boundsInStorage());
  const Shape& shape = box.storage->buffer().type.shape;
  if (cell.empty()) cell = box.isEmpty() ? Shape(shape.size(), 1) : box.size;
  std::pair<int64_t, int64_t> cells;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t count = ceilDiv(shape[axis], cell[axis]);
    const int64_t last = box.start[axis] + std::max<int64_t>(box.size[axis] - 1, 0);
    cells = {cells.first * count + box.start[axis] / cell[axis],
             cells.second * count + last / cell[axis]};
  }
  return cells;
}

std::optional<int> RaceChecker::channelOf(int core, const CopyEnd& target) const {
  if (cores_[core].chip != cores_[target.owner].chip)
    return core * static_cast<int>(cores_.size()) + target.owner;
  // A vector subcore's copies in one direction land in order. Production kernels rely on that, and
  // their comments say so.
  if (core != target.owner || !program_.isVectorSubcore(cores_[core].core)) return std::nullopt;
  return -1 - 2 * core - (isInCommonMemory(target.memory.box) ? 1 : 0);
}

RaceChecker::UseRange RaceChecker::usesNear(const Use& use) {
  History& history = historyOf(use.memory());
  const auto [first, last] = use.copy->cells[use.writes];
  return {history.uses.lower_bound(first - history.reach), history.uses.upper_bound(last)};
}

std::string RaceChecker::on(int core) const {
  if (cores_.size() == 1) return "";
  return fmt::format(" on chip {}, {}", cores_[core].chip, program_.nameOfCore(cores_[core].core));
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

std::string RaceChecker::describeRace(const std::string& action, const Use& other) const {
  const bool is_split_output = program_.cores > 1 && !program_.isForSparseCores() &&
                               !program_.communicates() && isInHbm(other.memory().box) &&
                               other.memory().box.storage->buffer().output >= 0;
  return fmt::format(
      "{} while a copy may still be {} {}\n  That copy was started {}. Wait for it "
      "first; copies that share a semaphore must all be awaited.{}",
      action, other.writes ? "writing" : "reading", describe(other), originOf(*other.copy),
      is_split_output ? "\n  Two cores share this grid: an axis is \"parallel\" only if its steps "
                        "write different parts of each output."
                      : "");
}

void RaceChecker::report(uint32_t site, uint32_t other_site, bool needs_values,
                         const std::function<std::string()>& describe) {
  if (!reported_.emplace(site, other_site, needs_values).second) return;
  std::string text = describe();
  const bool is_doubtful = needs_values && !policy_.has_values;
  if (!is_doubtful && policy_.races == Races::kFault) {
    throw Error({.kind = ErrorKind::kFault,
                 .message = "data race: " + text,
                 .remedy = "To run a kernel whose race the chip tolerates, set races=\"warn\" "
                           "(--races warn, --tpusim-races=warn)."});
  }
  // A warning is one line.
  for (size_t at = 0; (at = text.find("\n  ", at)) != std::string::npos;)
    text.replace(at, 3, text[at - 1] == '.' ? " " : ". ");
  if (is_doubtful)
    text += " It is no race if both write the same bytes, which only a run with values can tell.";
  policy_.warn({is_doubtful ? "possible-data-race" : "data-race", text, program_.locationOf(site)});
}

void RaceChecker::reportAccess(const isa::Instruction& access, const Use& other) {
  const bool stores = isa::writesMemory(access.opcode);
  report(access.site, other.copy->instruction->site, stores && other.writes, [&] {
    return describeRace(
        fmt::format("the kernel {} {} at {}", stores ? "writes" : "reads",
                    other.memory().box.storage->buffer().name, program_.locationOf(access.site)),
        other);
  });
}

bool RaceChecker::writesTheSame(const Use& use, const Box& within, bool is_starting) const {
  return policy_.has_values && is_starting && !use.copy->part.adds &&
         !copyWouldChange(use.copy->ends[0].box, use.memory().box, within);
}

bool RaceChecker::isUnaffected(const Use& use, const Use& other, bool is_starting) {
  if (use.writes) {
    use.copy->changes_nothing =
        use.copy->changes_nothing || writesTheSame(use, use.memory().box, is_starting);
    return use.copy->changes_nothing && !other.copy->part.adds;
  }
  // The reader may have waited for a later write of the same bytes.
  return other.copy->changes_nothing || std::ranges::any_of(usesNear(use), [&](const auto& entry) {
           const Use& later = entry.second;
           return later.writes && later.copy->changes_nothing &&
                  later.copy->number > other.copy->number && later.isOverFor(use.copy->clock) &&
                  later.memory().box.contains(use.memory().box);
         });
}

void RaceChecker::check(const Use& use, bool is_starting) {
  const TrackedCopy& copy = *use.copy;
  const Box& box = use.memory().box;
  for (const auto& [first, other] : usesNear(use)) {
    const Box& others = other.memory().box;
    if ((!use.writes && !other.writes) || !others.overlaps(box)) continue;
    const bool both_write = use.writes && other.writes;
    const bool are_subcores = program_.isForSparseCores() && copy.core != other.copy->core;
    if (other.copy == use.copy) {
      // A copy may not shift data within a buffer, as it could overwrite what it has yet to read.
      if (other.writes == use.writes || (box.contains(others) && others.contains(box))) continue;
    } else if (other.isOverFor(copy.clock) ||
               (both_write && copy.channel && copy.channel == other.copy->channel) ||
               (both_write && copy.part.adds && other.copy->part.adds) ||
               (copy.part.stream != 0 && copy.part.stream == other.copy->part.stream) ||
               (are_subcores && isUnaffected(use, other, is_starting)) ||
               (both_write && !other.copy->part.adds && writesTheSame(use, others, is_starting)) ||
               (use.writes && !other.writes && isRefill(copy, *other.copy))) {
      continue;
    }
    report(copy.instruction->site, other.copy->instruction->site, both_write || are_subcores, [&] {
      const std::string action = fmt::format("a copy, started {}, {} {}", originOf(copy),
                                             use.writes ? "writes" : "reads", describe(use));
      if (other.copy != use.copy) return describeRace(action, other);
      return fmt::format("{}, which overlaps its own source, {}. Copy by way of another buffer.",
                         action, describe(other));
    });
  }
  // A copy that reads its own core's memory comes after that core's stores in any case.
  const bool is_own = use.memory().core == copy.core && !isInCommonMemory(box);
  if (!isInHbm(box) && (use.writes || !is_own)) checkAccesses(use, is_starting);
}

void RaceChecker::checkAccesses(const Use& use, bool is_starting) {
  const HeldBox& memory = use.memory();
  const auto isUnordered = [&](const Access& last) {
    return last.epoch > 0 && !use.copy->clock.knows({last.core, last.epoch});
  };
  for (const bool stores : {true, false}) {
    if (!stores && !use.writes) continue;
    const LineTable<Access>& accesses = historyOf(memory).accesses[stores];
    const bool both_write = stores && use.writes;
    for (const AddressRange& range : use.ranges()) {
      const std::span<const Access> part = accesses.read(range);
      const auto access = std::ranges::find_if(part, isUnordered);
      if (access == part.end()) continue;
      if (both_write && writesTheSame(use, memory.box, is_starting)) break;
      report(use.copy->instruction->site, access->site, both_write, [&] {
        return fmt::format(
            "a copy, started {}, {} {} while the kernel there may be {} it\n  That access is "
            "at {}. It must either precede a signal that the sender awaits, or follow a wait that "
            "only this copy can satisfy.",
            originOf(*use.copy), use.writes ? "writes" : "reads", describe(use),
            stores ? "writing" : "reading", program_.sites[access->site].location());
      });
      break;
    }
  }
}

void RaceChecker::checkOverwrites() {
  for (const Overwrite& overwrite : std::exchange(overwrites_, {})) {
    if (!std::ranges::equal(overwrite.memory, overwrite.before))
      reportAccess(*overwrite.store, overwrite.use);
  }
}

void RaceChecker::setCounted(const Use& use, bool is_counted) {
  const Box& box = use.memory().box;
  if (isInCommonMemory(box) ||
      std::exchange(use.copy->is_counted[use.writes], is_counted) == is_counted)
    return;
  LineTable<int32_t>& users = historyOf(use.memory()).users[use.writes];
  for (const AddressRange& range : use.ranges()) {
    for (int32_t& count : users.write(range, box.storage->size())) count += is_counted ? 1 : -1;
  }
}

/// Records a use. It replaces the finished uses that it covers, because anything that would race
/// with one of those also races with it.
void RaceChecker::record(const Use& use) {
  setCounted(use, true);
  if (std::exchange(use.copy->is_recorded[use.writes], true)) return;
  History& history = historyOf(use.memory());
  const UseRange near = usesNear(use);
  for (auto entry = near.begin(); entry != near.end();) {
    const Use& other = entry->second;
    if ((use.writes || !other.writes) && use.memory().box.contains(other.memory().box) &&
        other.isOverFor(use.copy->clock)) {
      setCounted(other, false);
      other.copy->is_recorded[other.writes] = false;
      entry = history.uses.erase(entry);
    } else {
      ++entry;
    }
  }
  const auto [first, last] = use.copy->cells[use.writes];
  history.reach = std::max(history.reach, last - first);
  history.uses.emplace(first, use);
}

/// Call when `core` knows that the use has ended. If it holds the memory, only other cores' copies
/// can still race with the use.
void RaceChecker::retire(int core, const Use& use) {
  if (!use.copy->is_recorded[use.writes] || use.memory().core != core) return;
  setCounted(use, false);
  if (shared_[numberOf(use.memory().box)]) return;
  History& history = historyOf(use.memory());
  auto& uses = history.uses;
  auto entry = uses.lower_bound(use.copy->cells[use.writes].first);
  while (entry->second.copy != use.copy || entry->second.writes != use.writes) ++entry;
  uses.erase(entry);
  use.copy->is_recorded[use.writes] = false;
}

void RaceChecker::conclude(int core, const Completion& completion) {
  std::optional<Timestamp>& moment =
      completion.is_landing ? completion.copy->landed : completion.copy->sent;
  if (moment) return;
  moment = order_.now(core);
  if (completion.is_landing) retire(core, {completion.copy, true});
  if (completion.copy->core == core) retire(core, {completion.copy, false});
}

void RaceChecker::raise(int owner, const int64_t* semaphore, Increment increment) {
  const Completions doubted = order_.raise(owner, semaphore, std::move(increment));
  for (const Completion& completion : doubted)
    (completion.is_landing ? completion.copy->landed : completion.copy->sent).reset();
  for (const Completion& completion : doubted) {
    const Use use{completion.copy, completion.is_landing};
    // A use that is no longer recorded was replaced by a properly ordered one, or is in memory that
    // no other core can reach.
    if (!completion.copy->is_recorded[use.writes]) continue;
    check(use, /*is_starting=*/false);
    setCounted(use, true);
  }
}

void RaceChecker::started(int core, const CopyEnd& source, const CopyEnd& target,
                          const isa::Instruction& dma, StreamPart part) {
  if (!watched_[numberOf(source.memory.box)] && !watched_[numberOf(target.memory.box)]) return;
  const auto copy = std::make_shared<TrackedCopy>(core, &dma, order_.release(core), part, copies_++,
                                                  std::array{source.memory, target.memory});
  copy->channel = channelOf(core, target);
  if (copy->channel) channels_[*copy->channel].push_back(copy);
  for (const CopyEnd* end : {&source, &target}) {
    if (!end->semaphore) continue;
    raise(
        end->owner, end->semaphore,
        {copy->clock, end->amount, end->is_whole, copy->channel, Completion{copy, end == &target}});
  }
  for (const bool writes : {false, true}) {
    const Use use{copy, writes};
    if (!watched_[numberOf(use.memory().box)] || use.memory().box.isEmpty()) continue;
    copy->cells[writes] = historyOf(use.memory()).cellsOf(use.memory().box);
    check(use, /*is_starting=*/true);
    record(use);
  }
}

void RaceChecker::signalled(int core, int owner, const int64_t* semaphore, int64_t amount) {
  raise(owner, semaphore, {order_.release(core), amount});
}

void RaceChecker::waited(int core, const int64_t* semaphore, int64_t amount) {
  for (const Completion& completion : order_.wait(core, semaphore, amount)) {
    if (completion.is_landing && completion.copy->channel) {
      // The earlier copies of its channel have landed too, whichever semaphores they use.
      auto& channel = channels_[*completion.copy->channel];
      const auto last =
          std::ranges::lower_bound(channel, completion.copy->number, {}, &TrackedCopy::number);
      if (last != channel.end() && *last == completion.copy) {
        std::for_each(channel.begin(), last, [&](const auto& ahead) { conclude(core, {ahead}); });
        channel.erase(channel.begin(), last + 1);
      }
    }
    conclude(core, completion);
  }
}

/// The slow path of `access`, for when the counts say that a copy may be using the range. A signal
/// may have told the core that the copy has ended.
void RaceChecker::resolve(int core, const isa::Instruction& instruction, History& history,
                          AddressRange range) {
  const bool stores = isa::writesMemory(instruction.opcode);
  for (const auto& [first, use] : history.uses) {
    if (use.isOverFor(order_.clockOf(core))) {
      setCounted(use, false);
      continue;
    }
    if (!stores && !use.writes) continue;
    for (const AddressRange& used : use.ranges()) {
      const AddressRange both{std::max(range.first, used.first),
                              std::min(range.second, used.second)};
      if (both.first >= both.second) continue;
      if (stores && use.writes && policy_.has_values) {
        // Whether the block changes what the copy wrote is known only at its end.
        const std::span<const uint32_t> words = wordsOf(*use.memory().box.storage, both);
        overwrites_.push_back({&instruction, use, words, {words.begin(), words.end()}});
      } else {
        reportAccess(instruction, use);
      }
    }
  }
}

void RaceChecker::discard(int core, const isa::Instruction& instruction) {
  const uint32_t buffer = instruction.operands[isa::kBuffer].value;
  for (const auto& [first, use] : histories_[core][buffer].uses) {
    if (use.isOverFor(order_.clockOf(core))) continue;
    report(instruction.site, use.copy->instruction->site, /*needs_values=*/false, [&] {
      return describeRace(
          fmt::format("the memory of {} goes to another buffer at {}",
                      program_.buffers[buffer].name, program_.locationOf(instruction.site)),
          use);
    });
  }
}

void RaceChecker::access(int core, const isa::Instruction& instruction, uint32_t buffer,
                         AddressRange range) {
  const bool stores = isa::writesMemory(instruction.opcode);
  // A subcore's stripe of shared VMEM has no counts of users, since those are of one core.
  const bool is_stripe = program_.buffers[buffer].space == isa::Space::kSharedVmem;
  const int own = cores_[core].core;
  const int holder =
      is_stripe ? core - own + program_.holderOf(program_.buffers[buffer], own) : core;
  History& history = histories_[holder][buffer];
  if (shared_[buffer]) {
    std::ranges::fill(history.accesses[stores].write(range, sizes_[buffer]),
                      Access{order_.now(core).epoch, instruction.site, core});
  }
  auto& [readers, writers] = history.users;
  if (is_stripe || anyUsers(writers.read(range)) || (stores && anyUsers(readers.read(range))))
    resolve(core, instruction, history, range);
}

}  // namespace tpusim::sim
