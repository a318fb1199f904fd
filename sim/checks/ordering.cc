#include "sim/checks/ordering.h"

#include <boost/container/flat_map.hpp>

#include <algorithm>
#include <functional>
#include <numeric>

namespace tpusim::sim {
namespace {

/// How many of a semaphore's latest conclusions a late sender can take back.
constexpr size_t kConclusionsKept = 256;

/// Without an early exit, so that it compiles to SIMD.
bool tellsMore(const VectorClock& clock, const VectorClock& known) {
  return std::inner_product(clock.begin(), clock.end(), known.begin(), 0, std::bit_or(),
                            std::greater()) != 0;
}

void merge(VectorClock& known, const VectorClock& clock) {
  std::transform(clock.data(), clock.data() + clock.size(), known.data(), known.data(),
                 [](uint32_t a, uint32_t b) { return std::max(a, b); });
}

/// By how much the slack could grow before part of this raise might be missing. Negative if it may
/// be.
int64_t marginOf(const Raise& raise, int64_t slack) {
  return (raise.is_whole ? raise.amount - 1 : 0) - slack;
}

}  // namespace

Ordering::Ordering(int cores) : clocks_(cores, VectorClock(cores, 0)) {
  for (int core = 0; core < cores; ++core) clocks_[core][core] = 1;
}

SentClock Ordering::release(int core) {
  SentClock clock = std::make_shared<VectorClock>(clocks_[core]);
  ++clocks_[core][core];
  return clock;
}

Endings Ordering::raise(int owner, const int64_t* semaphore, Raise raise) {
  Ledger& ledger = ledgers_[semaphore];
  ledger.slack += raise.amount;
  Endings doubted;
  for (auto past = ledger.concluded.end();
       past != ledger.concluded.begin() && (--past)->epoch > (*raise.clock)[owner];) {
    if (raise.channel && raise.channel == past->raise.channel) continue;
    past->margin -= raise.amount;
    if (past->margin >= 0) continue;
    if (past->raise.ending) doubted.push_back(*past->raise.ending);
    ledger.open_amount += past->raise.amount;
    ledger.is_one_queue = false;
    ledger.open.push_front(std::move(past->raise));
    past = ledger.concluded.erase(past);
  }
  if (!raise.ending && raise.sender == owner) return doubted;
  const bool joins_queue =
      ledger.open.empty() || (ledger.is_one_queue && ledger.open.back().channel == raise.channel);
  ledger.is_one_queue = joins_queue && raise.sender == owner && (raise.channel || !raise.is_whole);
  ledger.open_amount += raise.amount;
  ledger.open.push_back(std::move(raise));
  return doubted;
}

/// For each core, the wait learns the latest epoch that more than the slack vouches for.
void Ordering::learnClocks(int owner, const Ledger& ledger) {
  VectorClock& clock = clocks_[owner];
  if (ledger.slack == 0 &&
      std::ranges::all_of(ledger.open, [](const Raise& raise) { return raise.amount > 0; })) {
    // As usual, everything has arrived.
    for (const Raise& raise : ledger.open) merge(clock, *raise.clock);
    return;
  }
  std::vector<std::pair<uint32_t, int64_t>> news;
  for (size_t core = 0; core < clock.size(); ++core) {
    news.clear();
    for (const Raise& raise : ledger.open) {
      if ((*raise.clock)[core] > clock[core]) news.emplace_back((*raise.clock)[core], raise.amount);
    }
    std::ranges::sort(news, std::greater());
    for (int64_t vouched = 0; const auto [epoch, amount] : news) {
      vouched += amount;
      if (vouched <= ledger.slack) continue;
      clock[core] = epoch;
      break;
    }
  }
}

void Ordering::conclude(int owner, Ledger& ledger, Raise raise, int64_t margin,
                        Endings& sure) const {
  sure.push_back(*raise.ending);
  if (clocks_.size() > 1) ledger.concluded.push_back({std::move(raise), now(owner).epoch, margin});
  if (ledger.concluded.size() > kConclusionsKept) ledger.concluded.pop_front();
}

Endings Ordering::waitInOneQueue(int owner, Ledger& ledger) const {
  Endings sure;
  while (!ledger.open.empty()) {
    Raise& first = ledger.open.front();
    const int64_t margin =
        marginOf(first, ledger.slack) + (first.channel ? ledger.open_amount - first.amount : 0);
    if (margin < 0) break;
    ledger.open_amount -= first.amount;
    conclude(owner, ledger, std::move(first), margin, sure);
    ledger.open.pop_front();
  }
  return sure;
}

Endings Ordering::wait(int owner, const int64_t* semaphore, int64_t amount) {
  const auto found = ledgers_.find(semaphore);
  if (found == ledgers_.end()) return {};
  Ledger& ledger = found->second;
  // What an earlier launch sent is not in the ledger.
  ledger.slack = std::max<int64_t>(ledger.slack - amount, 0);
  if (ledger.is_one_queue) return waitInOneQueue(owner, ledger);
  if (std::ranges::any_of(ledger.open, [&](const Raise& raise) { return raise.sender != owner; }))
    learnClocks(owner, ledger);

  // Part of a copy can be missing only if all that follows it in its channel is missing too.
  boost::container::small_flat_map<int, int64_t, 4> following;
  boost::container::small_vector<int64_t, 8> margins(ledger.open.size());
  for (size_t i = margins.size(); i-- > 0;) {
    const Raise& raise = ledger.open[i];
    margins[i] = marginOf(raise, ledger.slack);
    if (!raise.channel) continue;
    margins[i] += following[*raise.channel];
    following[*raise.channel] += raise.amount;
  }

  Endings sure;
  size_t open = 0;
  ledger.open_amount = 0;
  for (size_t i = 0; i < margins.size(); ++i) {
    Raise& raise = ledger.open[i];
    if (raise.ending && margins[i] >= 0) {
      conclude(owner, ledger, std::move(raise), margins[i], sure);
    } else if (raise.ending || tellsMore(*raise.clock, clocks_[owner])) {
      ledger.open_amount += raise.amount;
      if (open != i) ledger.open[open] = std::move(raise);
      ++open;
    }
  }
  ledger.open.resize(open);
  return sure;
}

}  // namespace tpusim::sim
