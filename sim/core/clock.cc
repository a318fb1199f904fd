#include "sim/core/clock.h"

#include <algorithm>

namespace tpusim::sim {

std::shared_ptr<const TimingCache::Entry> TimingCache::find(const isa::Program& program,
                                                            uint32_t block,
                                                            const Pending& on_entry) {
  if (bundles_ > capacity_) {
    entries_.clear();
    bundles_ = 0;
  }
  auto& known = entries_[&program.blocks[block]];
  const auto found = std::ranges::find(known, on_entry, &Entry::on_entry);
  if (found != known.end()) return *found;
  Entry entry{.on_entry = on_entry, .on_exit = on_entry};
  entry.timing = std::make_shared<BlockTiming>(issueBlock(program, chip_, block, entry.on_exit));
  bundles_ += 1 + entry.timing->bundles.size();
  return known.emplace_back(std::make_shared<Entry>(std::move(entry)));
}

Clock::Clock(const isa::Program& program, TimingCache& cache, Listener& listener, CoreId core,
             int64_t start)
    : program_(program),
      cache_(cache),
      listener_(listener),
      core_(core),
      is_followed_(listener.followsBlocks()),
      now_(start),
      tallies_(program.blocks.size()) {}

void Clock::runBlock(uint32_t block) {
  auto& known = tallies_[block];
  auto tally =
      std::ranges::find_if(known, [&](const Tally& it) { return it.entry->on_entry == pending_; });
  if (tally == known.end()) {
    tally = known.insert(tally, {cache_.find(program_, block, pending_)});
    bundles_ += 1 + tally->entry->timing->bundles.size();
  }
  ++tally->runs;
  if (is_followed_) listener_.blockIssued(core_, tally->entry->timing, now_);
  now_ += tally->entry->timing->cycles;
  pending_ = tally->entry->on_exit;
  if (bundles_ > cache_.capacity()) flush();
}

void Clock::waitUntil(int64_t cycle, uint32_t block) {
  const int64_t cycles = cycle - now_;
  if (cycles <= 0) return;
  listener_.waited(core_, block, now_, cycles);
  now_ = cycle;
  const auto isOver = [&](const auto& busy) { return busy.second <= cycles; };
  pending_.erase(std::remove_if(pending_.begin(), pending_.end(), isOver), pending_.end());
  for (auto& busy : pending_) busy.second -= static_cast<int32_t>(cycles);
}

void Clock::flush() {
  for (auto& known : tallies_) {
    for (const Tally& tally : known) listener_.blockRan(core_, *tally.entry->timing, tally.runs);
    known.clear();
  }
  bundles_ = 0;
}

}  // namespace tpusim::sim
