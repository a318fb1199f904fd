// Puts a mesh's launches in time, given how long each takes by itself.
//
// Kernels take turns on the core. A collective runs beside them: it starts once the core has come
// to it and its links are free, and holds up the first kernel that needs its result. A kernel of
// the compiler's own starts its first copies early, for as long as HBM would otherwise stand idle,
// if the kernels before it have already made what it reads. Everything ends before a loop, a trip
// or a branch does.
//
// So what overlaps is simulated apart, and does not contend for HBM or for the core.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "compiler/plan/plan.h"
#include "traces/report.h"

namespace tpusim::runtime {

class StepClock {
 public:
  struct Call {
    const plan::Step* step;
    /// A position among the run's launches.
    size_t launch;
    int64_t start;
    int64_t end;
    /// The cycles in which the mesh ran it or waited for it. These add up to the whole run.
    int64_t own_cycles = 0;
    /// How many calls it stands for, as part of loops whose trips are all alike.
    int64_t count = 1;
  };

  explicit StepClock(const plan::Plan& plan) : plan_(plan) {}

  int64_t now() const { return now_; }
  const std::vector<Call>& calls() const { return calls_; }

  const Call& add(const plan::Step& step, size_t launch, const traces::Report& report);
  /// Waits for every collective.
  void drain();
  /// The calls from `first` on, which began at `start`, happen `trips` times in all.
  void repeat(size_t first, int64_t start, int64_t trips);

  /// Visits each call with how much later than its own times it is, until `visit` returns false.
  void forEachCall(const std::function<bool(const Call&, int64_t delay)>& visit) const;

 private:
  struct Repeat {
    size_t end;
    int64_t trips;
    int64_t period;
  };

  void waitUntil(int64_t cycle);
  bool visitRange(size_t first, size_t end, size_t depth, int64_t delay,
                  const std::function<bool(const Call&, int64_t)>& visit) const;

  const plan::Plan& plan_;
  int64_t now_ = 0;
  /// When HBM last moved anything for the core.
  int64_t hbm_free_ = 0;
  int64_t drained_at_ = 0;
  /// By `plan::Launch::links`.
  std::map<int64_t, int64_t> links_free_;
  std::unordered_map<plan::ArrayId, int64_t> made_at_;
  /// The collectives that may still be running, by when they end.
  std::multimap<int64_t, size_t> under_way_;
  std::vector<Call> calls_;
  /// By their first call, the outermost first.
  std::map<size_t, std::vector<Repeat>> repeats_;
};

}  // namespace tpusim::runtime
