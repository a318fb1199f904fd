#include "sim/core/clock.h"

#include <algorithm>

namespace tpusim::sim {

Clock::Clock(const isa::Program& program, const isa::Generation& chip, size_t capacity,
             Listener& listener)
    : program_(program),
      chip_(chip),
      capacity_(capacity),
      listener_(listener),
      entries_(program.blocks.size()) {}

void Clock::runBlock(uint32_t block) {
  std::vector<Entry>& known = entries_[block];
  auto entry = std::ranges::find(known, pending_, &Entry::on_entry);
  if (entry == known.end()) {
    entry = known.insert(entry, {.on_entry = pending_, .on_exit = pending_});
    entry->timing = issueBlock(program_, chip_, block, entry->on_exit);
    bundles_ += 1 + entry->timing.bundles.size();
  }
  ++entry->runs;
  now_ += entry->timing.cycles;
  pending_ = entry->on_exit;
  if (bundles_ > capacity_) flush();
}

void Clock::waitUntil(int64_t cycle, uint32_t block) {
  const int64_t cycles = cycle - now_;
  if (cycles <= 0) return;
  listener_.waited(block, now_, cycles);
  now_ = cycle;
  std::erase_if(pending_, [&](const auto& busy) { return busy.second <= cycles; });
  for (auto& busy : pending_) busy.second -= static_cast<int32_t>(cycles);
}

void Clock::flush() {
  for (std::vector<Entry>& known : entries_) {
    for (const Entry& entry : known) listener_.blockRan(entry.timing, entry.runs);
    known.clear();
  }
  bundles_ = 0;
}

}  // namespace tpusim::sim
