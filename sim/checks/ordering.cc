#include "sim/checks/ordering.h"

#include <boost/container/flat_map.hpp>

#include <algorithm>
#include <functional>
#include <tuple>

namespace tpusim::sim {
namespace {

/// How many of a semaphore's latest conclusions are remembered, so that a late sender can undo
/// them.
constexpr size_t kConclusionsKept = 256;

/// How much the slack could grow before part of this increment might not have arrived. Negative if
/// that is already possible.
int64_t marginOf(const Increment& increment, int64_t slack) {
  return (increment.is_whole ? increment.amount - 1 : 0) - slack;
}

}  // namespace

Ordering::Ordering(int cores) {
  clocks_.reserve(cores);
  for (int core = 0; core < cores; ++core) clocks_.emplace_back(core, bytes_of_clocks_);
}

VectorClock Ordering::release(int core) {
  VectorClock clock = clocks_[core];
  clocks_[core].tick();
  return clock;
}

Completions Ordering::raise(int owner, const int64_t* semaphore, Increment increment) {
  SemaphoreHistory& history = histories_[semaphore];
  history.slack += increment.amount;
  Completions doubted;
  for (auto past = history.concluded.end();
       past != history.concluded.begin() && (--past)->epoch > increment.clock[owner];) {
    if (increment.channel && increment.channel == past->increment.channel) continue;
    past->margin -= increment.amount;
    if (past->margin >= 0) continue;
    if (past->increment.completion) doubted.push_back(*past->increment.completion);
    history.open_amount += past->increment.amount;
    history.is_one_queue = false;
    history.open.push_front(std::move(past->increment));
    past = history.concluded.erase(past);
  }
  if (!increment.completion && increment.sender() == owner) return doubted;
  const bool joins_queue =
      history.open.empty() ||
      (history.is_one_queue && history.open.back().channel == increment.channel);
  history.is_one_queue =
      joins_queue && increment.sender() == owner && (increment.channel || !increment.is_whole);
  history.open_amount += increment.amount;
  history.open.push_back(std::move(increment));
  return doubted;
}

/// Advances the waiting core's clock. For each other core, it learns the latest epoch for which the
/// increments that know of that epoch add up to more than the slack. At least one of those must
/// have arrived.
void Ordering::learnClocks(int owner, const SemaphoreHistory& history) {
  VectorClock& clock = clocks_[owner];
  if (history.slack == 0 && std::ranges::all_of(history.open, [](const Increment& increment) {
        return increment.amount > 0;
      })) {
    // In the usual case there is no slack, so every increment has arrived.
    for (const Increment& increment : history.open) clock.learn(increment.clock);
    return;
  }
  // The core, the epoch and the amount of each increment that has news of that core.
  std::vector<std::tuple<int, uint32_t, int64_t>> news;
  for (const Increment& increment : history.open) {
    const auto add = [&](Timestamp moment) {
      if (!clock.knows(moment)) news.emplace_back(moment.core, moment.epoch, increment.amount);
    };
    add(increment.clock.now());
    std::ranges::for_each(increment.clock.others(), add);
  }
  std::ranges::sort(news, std::greater());
  std::vector<Timestamp> learnt;
  int64_t vouched = 0;
  for (int last_core = -1; const auto [core, epoch, amount] : news) {
    if (std::exchange(last_core, core) != core) vouched = 0;
    vouched += amount;
    if (vouched > history.slack && (learnt.empty() || learnt.back().core != core))
      learnt.push_back({core, epoch});
  }
  std::ranges::reverse(learnt);
  clock.learn(learnt);
}

void Ordering::conclude(int owner, SemaphoreHistory& history, Increment increment, int64_t margin,
                        Completions& sure) const {
  sure.push_back(*increment.completion);
  if (clocks_.size() == 1) return;
  auto& concluded = history.concluded;
  // Undoing a conclusion about a copy that nothing can race with any more would change nothing.
  while (!concluded.empty() && (concluded.size() == kConclusionsKept ||
                                !concluded.front().increment.completion->copy->canRace()))
    concluded.pop_front();
  concluded.push_back({std::move(increment), now(owner).epoch, margin});
}

Completions Ordering::waitInOneQueue(int owner, SemaphoreHistory& history) const {
  Completions sure;
  while (!history.open.empty()) {
    Increment& first = history.open.front();
    const int64_t margin =
        marginOf(first, history.slack) + (first.channel ? history.open_amount - first.amount : 0);
    if (margin < 0) break;
    history.open_amount -= first.amount;
    conclude(owner, history, std::move(first), margin, sure);
    history.open.pop_front();
  }
  return sure;
}

Completions Ordering::wait(int owner, const int64_t* semaphore, int64_t amount) {
  const auto found = histories_.find(semaphore);
  if (found == histories_.end()) return {};
  SemaphoreHistory& history = found->second;
  // The slack cannot go below zero. It would if the wait was met by an increment from an earlier
  // launch, which is not recorded here.
  history.slack = std::max<int64_t>(history.slack - amount, 0);
  if (history.is_one_queue) return waitInOneQueue(owner, history);
  if (std::ranges::any_of(history.open,
                          [&](const Increment& increment) { return increment.sender() != owner; }))
    learnClocks(owner, history);

  // Part of a copy can be missing only if all that follows it in its channel is missing too.
  boost::container::small_flat_map<int, int64_t, 4> following;
  boost::container::small_vector<int64_t, 8> margins(history.open.size());
  for (size_t i = margins.size(); i-- > 0;) {
    const Increment& increment = history.open[i];
    margins[i] = marginOf(increment, history.slack);
    if (!increment.channel) continue;
    margins[i] += following[*increment.channel];
    following[*increment.channel] += increment.amount;
  }

  Completions sure;
  size_t open = 0;
  history.open_amount = 0;
  for (size_t i = 0; i < margins.size(); ++i) {
    Increment& increment = history.open[i];
    if (increment.completion && margins[i] >= 0) {
      conclude(owner, history, std::move(increment), margins[i], sure);
    } else if (increment.completion || !clocks_[owner].knowsAllOf(increment.clock)) {
      history.open_amount += increment.amount;
      if (open != i) history.open[open] = std::move(increment);
      ++open;
    }
  }
  history.open.erase(history.open.begin() + static_cast<ptrdiff_t>(open), history.open.end());
  return sure;
}

}  // namespace tpusim::sim
