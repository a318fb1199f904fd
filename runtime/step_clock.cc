#include "runtime/step_clock.h"

#include <cmath>

namespace tpusim::runtime {

const StepClock::Call& StepClock::add(const plan::Step& step, size_t launch,
                                      const traces::Report& report) {
  const auto& work = std::get<plan::Launch>(step.work);
  int64_t all_ready = 0;
  int64_t ready_in_hbm = 0;
  for (const plan::ArrayId id : step.operands) {
    const auto made = made_at_.find(id);
    if (made == made_at_.end()) continue;
    all_ready = std::max(all_ready, made->second);
    // A scalar operand may decide the address of the first copy, so it must be ready even if it is
    // kept in VMEM.
    if (plan_.arrays[id].hbm_bytes > 0 || product(plan_.arrays[id].type.shape) == 1)
      ready_in_hbm = std::max(ready_in_hbm, made->second);
  }

  const bool uses_links = report.ici.copies + report.dcn.copies > 0;
  Call call{&step, launch};
  if (work.kind == plan::WorkKind::kCollective || work.crossesToHost()) {
    call.start = std::max(now_, all_ready);
    for (const auto& [links, free] : links_free_) {
      if ((links & work.links) != 0) call.start = std::max(call.start, free);
    }
    call.end = links_free_[work.links] = call.start + report.cycles;
    under_way_.emplace(call.end, calls_.size());
  } else if (!report.uses_tensor_core) {
    if (uses_links) drain();
    call.start = std::max(now_, all_ready);
    if (!sparse_core_loads_.empty())
      call.start = std::max(call.start, sparse_core_loads_.back().end);
    call.end = call.start + report.cycles;
    sparse_core_loads_.push_back({call.start, call.end, report.utilization(traces::Unit::kHbm)});
    // One that uses the links keeps the collectives off them.
    if (uses_links) links_free_[~int64_t{0}] = call.end;
    under_way_.emplace(call.end, calls_.size());
  } else {
    if (uses_links) drain();
    waitUntil(all_ready);
    if (report.sparse_cores > 0 && !sparse_core_loads_.empty())
      waitUntil(sparse_core_loads_.back().end);
    int64_t begun = now_;
    if (work.hasFixedTime())
      begun =
          std::min(now_, std::max({now_ - report.ends.first_landing,
                                   hbm_free_ - report.ends.hbm_start, ready_in_hbm, drained_at_}));
    call.start = now_;
    call.end = now_ =
        std::max(begun + report.cycles, hbmServedBy(begun, report.busy_cycles[traces::Unit::kHbm]));
    call.own_cycles = call.end - call.start;
    if (report.ends.hbm_end > 0) hbm_free_ = call.end - report.cycles + report.ends.hbm_end;
  }
  for (const plan::ArrayId id : step.results) made_at_[id] = call.end;
  return calls_.emplace_back(call);
}

/// Makes the core wait until `cycle`. The waiting time is charged to the background launches, in
/// the order in which they end.
void StepClock::waitUntil(int64_t cycle) {
  while (!under_way_.empty() && under_way_.begin()->first <= std::max(cycle, now_)) {
    const auto [end, number] = *under_way_.begin();
    under_way_.erase(under_way_.begin());
    calls_[number].own_cycles = std::max<int64_t>(end - now_, 0);
    now_ = std::max(now_, end);
  }
}

int64_t StepClock::hbmServedBy(int64_t start, int64_t busy_cycles) {
  while (!sparse_core_loads_.empty() && sparse_core_loads_.front().end <= start)
    sparse_core_loads_.pop_front();
  int64_t cycle = start;
  auto left = static_cast<double>(busy_cycles);
  for (const HbmLoad& load : sparse_core_loads_) {
    const auto before = static_cast<double>(std::max<int64_t>(load.start - cycle, 0));
    if (left <= before) break;
    left -= before;
    cycle = std::max(cycle, load.start);
    const double spare = static_cast<double>(load.end - cycle) * (1 - load.share);
    if (left <= spare) return cycle + std::llround(left / (1 - load.share));
    left -= spare;
    cycle = load.end;
  }
  return cycle + std::llround(left);
}

void StepClock::drain() {
  waitUntil(INT64_MAX);
  drained_at_ = hbm_free_ = now_;
  made_at_.clear();
  sparse_core_loads_.clear();
}

void StepClock::repeat(size_t first, int64_t start, int64_t trips) {
  const int64_t period = now_ - start;
  if (period > 0 && trips > (INT64_MAX / 2 - now_) / period)
    fail(ErrorKind::kUnsupported, "the program takes more cycles than tpusim can count");
  for (Call& call : std::span(calls_).subspan(first)) call.count *= trips;
  if (first < calls_.size())
    repeats_[first].insert(repeats_[first].begin(), {calls_.size(), trips, period});
  drained_at_ = hbm_free_ = now_ = start + trips * period;
}

void StepClock::forEachCall(const std::function<bool(const Call&, int64_t)>& visit) const {
  visitRange(0, calls_.size(), 0, 0, visit);
}

/// Visits the calls from `first` to `end`. The outermost `depth` of the loops that start at `first`
/// have already been entered.
bool StepClock::visitRange(size_t first, size_t end, size_t depth, int64_t delay,
                           const std::function<bool(const Call&, int64_t)>& visit) const {
  for (size_t number = first; number < end; depth = 0) {
    const auto loops = repeats_.find(number);
    if (loops == repeats_.end() || depth == loops->second.size()) {
      if (!visit(calls_[number++], delay)) return false;
      continue;
    }
    const Repeat& loop = loops->second[depth];
    for (int64_t trip = 0; trip < loop.trips; ++trip) {
      if (!visitRange(number, loop.end, depth + 1, delay + trip * loop.period, visit)) return false;
    }
    number = loop.end;
  }
  return true;
}

}  // namespace tpusim::runtime
