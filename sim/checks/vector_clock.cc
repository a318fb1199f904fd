#include "sim/checks/vector_clock.h"

#include <algorithm>

namespace tpusim::sim {

VectorClock::VectorClock(int core, int64_t& bytes_in_use)
    : now_{core, 1}, others_(std::make_shared<Others>(bytes_in_use)) {}

uint32_t VectorClock::operator[](int core) const {
  if (core == now_.core) return now_.epoch;
  const std::span<const Timestamp> entries = others();
  const auto found = std::ranges::lower_bound(entries, core, {}, &Timestamp::core);
  return found != entries.end() && found->core == core ? found->epoch : 0;
}

bool VectorClock::knowsAllOf(const VectorClock& other) const {
  return knows(other.now_) &&
         std::ranges::all_of(other.others(), [&](Timestamp moment) { return knows(moment); });
}

void VectorClock::learn(std::span<const Timestamp> moments) {
  if (!moments.empty()) merge(moments, moments.back());
}

void VectorClock::learn(const VectorClock& other) {
  // A core's own earlier clock has no news for it.
  if (other.now_.core != now_.core) merge(other.others(), other.now_);
}

void VectorClock::merge(std::span<const Timestamp> news, Timestamp extra) {
  auto merged = std::make_shared<Others>(others_->bytes_in_use);
  Entries& entries = merged->entries;
  const std::span<const Timestamp> known = others();
  auto old = known.begin();
  for (const Timestamp moment : news) {
    for (; old != known.end() && old->core < moment.core; ++old) entries.push_back(*old);
    if (old != known.end() && old->core == moment.core) {
      entries.push_back({moment.core, std::max(old++->epoch, moment.epoch)});
    } else if (moment.core != now_.core) {
      entries.push_back(moment);
    }
  }
  entries.insert(entries.end(), old, known.end());

  const auto place = std::ranges::lower_bound(entries, extra.core, {}, &Timestamp::core);
  if (place != entries.end() && place->core == extra.core) {
    place->epoch = std::max(place->epoch, extra.epoch);
  } else if (extra.core != now_.core) {
    entries.insert(place, extra);
  }
  merged->bytes = static_cast<int64_t>(sizeof(Others) + entries.capacity() * sizeof(Timestamp));
  merged->bytes_in_use += merged->bytes;
  others_ = std::move(merged);
}

}  // namespace tpusim::sim
