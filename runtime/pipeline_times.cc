#include "runtime/pipeline_times.h"

#include <algorithm>
#include <unordered_map>

namespace tpusim::runtime {
namespace {

using plan::Step;

class TaskBuilder {
 public:
  TaskBuilder(const plan::Plan& plan, const Placement& placement)
      : plan_(plan), placement_(placement), latest_(plan.meshes.size()) {}

  std::vector<sim::Task> tasks;

  /// Adds a task for each move of a transfer.
  void addTransfer(const Step& step) {
    const plan::Array& source = plan_.arrays[step.operands[0]];
    const std::vector<Arrival> sent_after = arrivals_[step.operands[0]];
    for (const plan::Move& move : std::get<plan::Exchange>(step.work).moves) {
      arrivals_[step.results[0]].push_back({tasks.size(), move.target});
      sim::Task& task = tasks.emplace_back(sim::Task{
          sim::Copy{placement_.chips[source.mesh][move.source],
                    placement_.chips[step.mesh][move.target], bytesOf(move, source.type.format)}});
      for (const Arrival& arrival : sent_after) {
        if (arrival.device == kAllDevices || arrival.device == move.source)
          task.after.push_back(arrival.task);
      }
    }
  }

  /// Adds one task for a whole fragment.
  void addFragment(std::span<const Step> steps, int64_t cycles) {
    sim::Task task{sim::Pause{cycles}};
    if (const std::optional<size_t> before =
            std::exchange(latest_[steps.front().mesh], tasks.size()))
      task.after.push_back(*before);
    for (const Step& step : steps) {
      for (const plan::ArrayId array : step.operands)
        std::ranges::transform(arrivals_[array], std::back_inserter(task.after), &Arrival::task);
    }
    for (const Step& step : steps) {
      for (const plan::ArrayId array : step.results)
        arrivals_[array] = {{tasks.size(), kAllDevices}};
    }
    tasks.push_back(std::move(task));
  }

 private:
  static constexpr int kAllDevices = -1;
  struct Arrival {
    size_t task;
    int device;
  };

  const plan::Plan& plan_;
  const Placement& placement_;
  /// The task of each mesh's latest fragment.
  std::vector<std::optional<size_t>> latest_;
  /// By array: the tasks that make its parts.
  std::unordered_map<plan::ArrayId, std::vector<Arrival>> arrivals_;
};

}  // namespace

std::vector<sim::Span> timesInPipeline(const plan::Plan& plan, const Placement& placement,
                                       std::span<const sim::Span> in_turn,
                                       const sim::LaunchOptions& options) {
  // A transfer or a fragment: where it starts among the steps and among the tasks.
  struct Unit {
    size_t step;
    size_t task;
  };
  const std::span<const Step> steps = plan.main.steps;
  TaskBuilder builder(plan, placement);
  std::vector<Unit> units;
  for (size_t first = 0, end = 1; first < steps.size(); first = end++) {
    units.push_back({first, builder.tasks.size()});
    if (steps[first].isTransfer()) {
      builder.addTransfer(steps[first]);
      continue;
    }
    while (end < steps.size() && steps[end].fragment == steps[first].fragment) ++end;
    const int64_t last =
        std::ranges::max(in_turn.subspan(first, end - first), {}, &sim::Span::end).end;
    builder.addFragment(steps.subspan(first, end - first), last - in_turn[first].start);
  }
  units.push_back({steps.size(), builder.tasks.size()});

  const std::vector<sim::Span> ran =
      sim::run(builder.tasks, plan.chip, placement.topology, options);
  std::vector<sim::Span> spans(steps.size());
  for (size_t number = 0; number + 1 < units.size(); ++number) {
    const auto [step, task] = units[number];
    const auto own = std::span(ran).subspan(task, units[number + 1].task - task);
    if (own.empty()) continue;
    if (steps[step].isTransfer()) {
      spans[step] = {std::ranges::min(own, {}, &sim::Span::start).start,
                     std::ranges::max(own, {}, &sim::Span::end).end};
      continue;
    }
    const int64_t delay = own.front().start - in_turn[step].start;
    for (size_t each = step; each < units[number + 1].step; ++each)
      spans[each] = {in_turn[each].start + delay, in_turn[each].end + delay};
  }
  return spans;
}

int64_t bytesOf(const plan::Move& move, isa::Format format) {
  return ceilDiv(product(move.size) * isa::bitsOf(format), 8);
}

}  // namespace tpusim::runtime
