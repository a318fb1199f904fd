#include "sim/fabric/dma_engine.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sim/fabric/ticks.h"

namespace tpusim::sim {

DmaEngine::DmaEngine(const sc_core::sc_module_name& name, const isa::Generation& chip,
                     Listener& listener, DmaPort landed)
    : sc_module(name), chip_(chip), listener_(listener), landed_(std::move(landed)) {
  SC_METHOD(advance);
  sensitive << next_;
  dont_initialize();
}

void DmaEngine::start(const DmaRequest& request) {
  arriving_.push_back(request);
  // Of two notifications, an event keeps the earlier.
  next_.notify(timeOf(request.transfer.start + chip_.dma.latency) - sc_core::sc_time_stamp());
}

double DmaEngine::rateOf(Lane lane) const {
  if (lane == Lane::kLocal) return chip_.dma.local_rate;
  if (!lanes_[Lane::kRead].empty() && !lanes_[Lane::kWrite].empty())
    return chip_.dma.mixed_rate / 2;
  return lane == Lane::kRead ? chip_.dma.read_rate : chip_.dma.write_rate;
}

void DmaEngine::admit(const DmaRequest& request) {
  const Transfer& transfer = request.transfer;
  const bool reads = transfer.source->space == isa::Space::kHbm;
  const bool writes = transfer.target->space == isa::Space::kHbm;
  const double piece_cost = chip_.dma.cycles_per_piece * chip_.dma.read_rate;
  double work = static_cast<double>(transfer.bytes) +
                static_cast<double>(std::max<int64_t>(transfer.pieces - 1, 0)) * piece_cost;
  if (reads && writes) work *= 2;
  Lane lane = reads ? Lane::kRead : Lane::kLocal;
  if (writes) lane = Lane::kWrite;
  lanes_[lane].push_back({request, work});
}

/// Runs whenever a request arrives or completes. In between, every rate is constant.
void DmaEngine::advance() {
  const int64_t now = cyclesOf(sc_core::sc_time_stamp());
  const int64_t elapsed = now - std::exchange(updated_, now);
  if (hbmIsBusy()) listener_.hbmWasBusy(now - elapsed, elapsed);
  for (const Lane lane : all<Lane>()) {
    if (!lanes_[lane].empty())
      lanes_[lane].front().work -= rateOf(lane) * static_cast<double>(elapsed);
  }
  for (; !arriving_.empty() && arriving_.front().transfer.start + chip_.dma.latency <= now;
       arriving_.pop_front()) {
    admit(arriving_.front());
  }
  for (auto& queue : lanes_) {
    for (; !queue.empty() && queue.front().work <= 0; queue.pop_front()) {
      listener_.transferEnded(queue.front().request.transfer, now);
      landed_(queue.front().request);
    }
  }

  constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
  int64_t delay =
      arriving_.empty() ? kNever : arriving_.front().transfer.start + chip_.dma.latency - now;
  for (const Lane lane : all<Lane>()) {
    if (lanes_[lane].empty()) continue;
    delay =
        std::min(delay, static_cast<int64_t>(std::ceil(lanes_[lane].front().work / rateOf(lane))));
  }
  if (delay != kNever) next_.notify(timeOf(delay));
}

}  // namespace tpusim::sim
