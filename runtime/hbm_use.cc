#include "runtime/hbm_use.h"

#include <algorithm>

namespace tpusim::runtime {
namespace {

constexpr int64_t kForever = INT64_MAX;

struct Change {
  int64_t cycle;
  /// The change in bytes. A release is negative, and so sorts before the allocations of the same
  /// cycle.
  int64_t bytes;
  size_t array;

  auto operator<=>(const Change&) const = default;
};

[[noreturn]] void overflow(const plan::Plan& plan, size_t array, int64_t held, int64_t capacity) {
  const auto maker = std::ranges::find_if(plan.main.steps, [&](const plan::Step& step) {
    return std::ranges::count(step.results, array) > 0;
  });
  const plan::Array& last = plan.arrays[array];
  const std::string role = maker == plan.main.steps.end() ? "an input"
                           : maker->fragment == plan::kNoFragment
                               ? "a transfer"
                               : "in " + plan.fragments[maker->fragment].name;
  throw Error(
      {.kind = ErrorKind::kRefusal,
       .message = fmt::format(
           "E1000: Ran out of memory in memory space hbm: each chip of the mesh \"{}\" needs "
           "{:.2f} GiB of HBM once it holds {} ({}), and a {} has {:.2f} GiB.",
           plan.meshes[last.mesh].name, held / 0x1p30, last.type.str(), role, plan.chip.name,
           capacity / 0x1p30),
       .code = "E1000",
       .remedy = "Shard the arrays over more chips, use more stages or smaller "
                 "microbatches, or choose the 1F1B schedule, which keeps fewer in flight.",
       .location = last.site.location()});
}

}  // namespace

std::vector<std::vector<HbmLevel>> hbmLevels(const plan::Plan& plan,
                                             const std::vector<sim::Span>& steps) {
  std::vector<sim::Span> lives(plan.arrays.size());
  for (size_t step = 0; step < steps.size(); ++step) {
    for (const size_t array : plan.main.steps[step].results) lives[array] = steps[step];
    for (const size_t array : plan.main.steps[step].operands)
      lives[array].end = std::max(lives[array].end, steps[step].end);
  }
  for (const plan::ArrayId output : plan.main.results) lives[output].end = kForever;
  for (const plan::ArrayId input : plan.main.parameters) lives[input].end = kForever;

  std::vector<Change> changes;
  for (size_t array = 0; array < lives.size(); ++array) {
    const int64_t bytes = plan.arrays[array].hbm_bytes;
    const int64_t end = plan.arrays[array].literal ? kForever : lives[array].end;
    if (end <= lives[array].start) continue;
    changes.push_back({lives[array].start, bytes, array});
    if (end != kForever) changes.push_back({end, -bytes, array});
  }
  std::ranges::sort(changes);

  const int64_t capacity = plan.chip.memory.hbm_bytes * plan.chip.cores();
  std::vector<std::vector<HbmLevel>> levels(plan.meshes.size(), {HbmLevel{0, 0}});
  for (const Change& change : changes) {
    std::vector<HbmLevel>& own = levels[plan.arrays[change.array].mesh];
    if (own.back().cycle != change.cycle) own.push_back({change.cycle, own.back().bytes});
    own.back().bytes += change.bytes;
    if (own.back().bytes > capacity) overflow(plan, change.array, own.back().bytes, capacity);
  }
  return levels;
}

void checkHbm(const plan::Plan& plan) {
  // This is the best case: each step takes one cycle, and a transfer keeps nothing alive and
  // arrives just when it is needed.
  const int64_t count = plan.main.steps.size();
  std::vector<sim::Span> steps(count);
  std::vector<int64_t> first_use(plan.arrays.size(), count + 1);
  for (int64_t number = count; number-- > 0;) {
    const plan::Step& step = plan.main.steps[number];
    if (step.isTransfer()) {
      steps[number] = {first_use[step.results[0]], 0};
      continue;
    }
    steps[number] = {number + 1, number + 2};
    for (const size_t array : step.operands) first_use[array] = number + 1;
  }
  hbmLevels(plan, steps);
}

}  // namespace tpusim::runtime
