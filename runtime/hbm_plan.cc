#include "runtime/hbm_plan.h"

#include <algorithm>
#include <list>
#include <memory>
#include <span>

#include "traces/render.h"

namespace tpusim::runtime {
namespace {

constexpr size_t kListedArrays = 20;
constexpr size_t kArraysInError = 8;

/// Walks the plan as a run would, with each loop's body and each branch once.
class HbmPlanner {
 public:
  explicit HbmPlanner(const plan::Plan& plan)
      : plan_(plan), held_(plan.arrays.size()), readers_(plan.arrays.size()) {}

  HbmPlan run() && {
    Handles kept;
    for (plan::ArrayId id = 0; id < plan_.arrays.size(); ++id) {
      if (plan_.arrays[id].literal) kept.push_back(held_[id] = allocate(id, "a constant"));
    }
    Handles inputs;
    for (size_t number = 0; const plan::ArrayId id : plan_.main.parameters) {
      inputs.push_back(allocate(id, fmt::format("input {}", number)));
      if (!plan_.inputs[number++].is_donated) kept.push_back(inputs.back());
    }
    notePeak();
    call(plan_.main, std::move(inputs));
    return std::move(result_);
  }

 private:
  struct Allocation {
    plan::ArrayId array;
    std::string origin;
  };
  /// The memory is freed with the last of its handles.
  using Handle = std::shared_ptr<Allocation>;
  using Handles = std::vector<Handle>;

  int64_t bytesOf(const Allocation& allocation) const {
    return plan_.arrays[allocation.array].hbm_bytes;
  }

  Handle allocate(plan::ArrayId array, std::string origin) {
    const auto entry = live_.insert(live_.end(), {array, std::move(origin)});
    total_ += bytesOf(*entry);
    return {&*entry, [this, entry](const Allocation* own) {
              total_ -= bytesOf(*own);
              live_.erase(entry);
            }};
  }

  void notePeak() {
    if (total_ <= result_.peak_bytes) return;
    result_.peak_bytes = total_;
    std::vector<const Allocation*> all;
    for (const Allocation& allocation : live_) all.push_back(&allocation);
    std::ranges::sort(
        all, {}, [&](const Allocation* each) { return std::pair(-bytesOf(*each), each->array); });
    result_.arrays_at_peak.clear();
    for (const Allocation* each : std::span(all).first(std::min(all.size(), kListedArrays))) {
      const plan::Array& array = plan_.arrays[each->array];
      if (array.hbm_bytes > 0)
        result_.arrays_at_peak.push_back({array.type.str(), array.hbm_bytes, each->origin,
                                          array.site.line > 0 ? array.site.location() : ""});
    }
  }

  Handles take(std::span<const plan::ArrayId> arrays) {
    Handles handles;
    for (const plan::ArrayId id : arrays) {
      handles.push_back(held_[id]);
      if (--readers_[id] == 0 && !plan_.arrays[id].literal) held_[id].reset();
    }
    return handles;
  }

  void put(std::span<const plan::ArrayId> arrays, Handles handles) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (readers_[arrays[i]] > 0) held_[arrays[i]] = std::move(handles[i]);
    }
  }

  Handles call(const plan::Block& block, Handles arguments) {
    for (const plan::Step& step : block.steps) {
      for (const plan::ArrayId id : step.operands) ++readers_[id];
    }
    for (const plan::ArrayId id : block.results) ++readers_[id];
    put(block.parameters, std::move(arguments));
    for (const plan::Step& step : block.steps)
      put(step.results, resultsOf(step, take(step.operands)));
    return take(block.results);
  }

  Handles resultsOf(const plan::Step& step, Handles operands) {
    if (const auto* loop = std::get_if<plan::Loop>(&step.work)) {
      call(loop->condition, operands);
      return call(loop->body, std::move(operands));
    }
    if (const auto* branch = std::get_if<plan::Branch>(&step.work)) {
      operands.erase(operands.begin());
      for (const plan::Block& option : std::span(branch->cases).subspan(1)) call(option, operands);
      return call(branch->cases.front(), std::move(operands));
    }
    const auto& launch = std::get<plan::Launch>(step.work);
    Handles results;
    for (size_t number = 0; const plan::ArrayId id : step.results) {
      std::vector<int> candidates =
          number < launch.reuses.size() ? launch.reuses[number] : std::vector<int>();
      if (number < launch.overwrites.size())
        candidates.insert(candidates.begin(), launch.overwrites[number]);
      const auto isFree = [&](int operand) {
        return operand >= 0 && operand < std::ssize(operands) &&
               bytesOf(*operands[operand]) >= plan_.arrays[id].hbm_bytes &&
               plan_.arrays[id].hbm_bytes > 0 &&
               operands[operand].use_count() == std::ranges::count(operands, operands[operand]);
      };
      const auto free = std::ranges::find_if(candidates, isFree);
      results.push_back(free == candidates.end() ? allocate(id, step.name) : operands[*free]);
      ++number;
    }
    notePeak();
    if (!step.results.empty()) result_.bytes_during[step.results.front()] = total_;
    return results;
  }

  const plan::Plan& plan_;
  HbmPlan result_;
  int64_t total_ = 0;
  std::list<Allocation> live_;
  /// Both are keyed by array.
  Handles held_;
  std::vector<int> readers_;
};

}  // namespace

HbmPlan planHbm(const plan::Plan& plan) {
  HbmPlan hbm = HbmPlanner(plan).run();
  const int64_t capacity = plan.chip.memory.hbm_bytes * plan.chip.cores();
  if (hbm.peak_bytes <= capacity) return hbm;
  std::string table;
  std::string location;
  for (const traces::LiveArray& array :
       std::span(hbm.arrays_at_peak).first(std::min(hbm.arrays_at_peak.size(), kArraysInError))) {
    table += fmt::format("\n{:>14}  {}, {}{}{}", traces::sizeText(array.bytes), array.type,
                         array.origin, array.location.empty() ? "" : " at ", array.location);
    if (location.empty()) location = array.location;
  }
  throw Error({.kind = ErrorKind::kRefusal,
               .message = fmt::format("E1000: Ran out of memory in memory space hbm: the program "
                                      "needs {} at its peak, and a device of {} "
                                      "has {}. The largest arrays then:{}",
                                      traces::sizeText(hbm.peak_bytes), plan.chip.name,
                                      traces::sizeText(capacity), table),
               .code = "E1000",
               .remedy = "Donate the inputs that the step replaces, recompute activations with "
                         "jax.checkpoint, use a smaller batch, "
                         "or shard the arrays over more chips.",
               .location = location,
               .message_has_location = true});
}

}  // namespace tpusim::runtime
