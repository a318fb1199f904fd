// Places the launches of a whole program in time. Each launch has been simulated alone, and this
// decides when it starts.
//
// Kernels run on the TensorCore one after another. A collective runs in the background: it starts
// when the core reaches it and its links are free, and it delays the first kernel that needs its
// result. A kernel that the compiler generated may start its first copies before the previous
// kernel has ended, if HBM is idle and its operands are ready. All background work is finished at
// the end of each loop iteration and each branch.
//
// A copy to or from the host is placed like a collective. A SparseCore kernel also runs in the
// background, once the SparseCores are free.
//
// Launches that overlap are simulated separately. A SparseCore kernel keeps the share of HBM's time
// that it used alone, and a TensorCore kernel that needs more than the rest is delayed until HBM
// has served it. A collective does not contend with kernels, for HBM or for the core.
#pragma once

#include <deque>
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
    /// An index into the run's launches.
    size_t launch;
    int64_t start;
    int64_t end;
    /// The cycles in which the mesh ran it or waited for it. These add up to the whole run.
    int64_t own_cycles = 0;
    /// How many calls this one stands for, inside loops whose iterations are all identical.
    int64_t count = 1;
  };

  explicit StepClock(const plan::Plan& plan) : plan_(plan) {}

  int64_t now() const { return now_; }
  const std::vector<Call>& calls() const { return calls_; }

  const Call& add(const plan::Step& step, size_t launch, const traces::Report& report);
  /// Waits for all background work.
  void drain();
  /// Repeats the calls from `first` on, which began in cycle `start`, so that they happen `trips`
  /// times in all.
  void repeat(size_t first, int64_t start, int64_t trips);

  /// Visits every call in order, with repeats unrolled, until `visit` returns false. `delay` is to
  /// be added to the call's own times.
  void forEachCall(const std::function<bool(const Call&, int64_t delay)>& visit) const;

 private:
  struct Repeat {
    size_t end;
    int64_t trips;
    int64_t period;
  };

  /// An interval in which a SparseCore kernel takes a share of HBM's time.
  struct HbmLoad {
    int64_t start;
    int64_t end;
    double share;
  };

  void waitUntil(int64_t cycle);
  /// The first cycle by which HBM can have spent `busy_cycles` on a kernel that starts at `start`.
  int64_t hbmServedBy(int64_t start, int64_t busy_cycles);
  bool visitRange(size_t first, size_t end, size_t depth, int64_t delay,
                  const std::function<bool(const Call&, int64_t)>& visit) const;

  const plan::Plan& plan_;
  int64_t now_ = 0;
  /// The cycle in which HBM finished its last work for the TensorCore.
  int64_t hbm_free_ = 0;
  int64_t drained_at_ = 0;
  /// When each set of links becomes free, by `plan::Launch::links`.
  std::map<int64_t, int64_t> links_free_;
  /// The loads of the SparseCore kernels that may still be running, in order.
  std::deque<HbmLoad> sparse_core_loads_;
  std::unordered_map<plan::ArrayId, int64_t> made_at_;
  /// The background calls that may still be running, by when they end.
  std::multimap<int64_t, size_t> under_way_;
  std::vector<Call> calls_;
  /// The loops that start at each call, the outermost first.
  std::map<size_t, std::vector<Repeat>> repeats_;
};

}  // namespace tpusim::runtime
