#include "tools/pipeline/tasks.h"

#include <algorithm>

namespace tpusim::pipeline {
namespace {

using Step = tile::Plan::Step;
/// By device of a mesh: some tasks that it takes part in.
using ByDevice = std::vector<std::vector<size_t>>;

void append(std::vector<size_t>& list, const std::vector<size_t>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

class TaskBuilder {
 public:
  TaskBuilder(const tile::Plan& plan, const std::vector<const isa::Program*>& programs,
              const Placement& placement, Store& store)
      : plan_(plan),
        programs_(programs),
        placement_(placement),
        store_(store),
        available_(plan.arrays.size()),
        has_arrived_(plan.arrays.size(), true) {
    for (const tile::Mesh& mesh : plan.meshes) latest_.emplace_back(mesh.devices());
    for (auto first = plan.steps.begin(); first != plan.steps.end();) {
      const auto end = std::find_if(first, plan.steps.end(), [&](const Step& step) {
        return step.fragment != first->fragment;
      });
      const std::span<const Step> steps(first, end);
      first->fragment == tile::kNoFragment ? addTransfers(steps) : addFragment(steps);
      first = end;
    }
    tasks_.firsts.push_back(tasks_.all.size());
  }

  Tasks take() { return std::move(tasks_); }

 private:
  void addTransfers(std::span<const Step> steps) {
    for (const Step& step : steps) {
      const std::shared_ptr<const ByDevice>& source = available_[step.operands[0]];
      const auto arrivals = std::make_shared<ByDevice>(plan_.meshes[step.mesh].devices());
      addCopies(step, [&](const tile::Move& move, size_t task) {
        (*arrivals)[move.target].push_back(task);
        return source ? (*source)[move.source] : std::vector<size_t>();
      });
      available_[step.results[0]] = arrivals;
      has_arrived_[step.results[0]] = false;
    }
  }

  void addFragment(std::span<const Step> steps) {
    ByDevice& latest = latest_[steps.front().mesh];
    for (const Step& step : steps) {
      for (const size_t array : step.operands) {
        if (has_arrived_[array]) continue;
        has_arrived_[array] = true;
        for (size_t device = 0; device < latest.size(); ++device)
          append(latest[device], (*available_[array])[device]);
      }
    }
    for (const Step& step : steps)
      latest = step.kernel ? addLaunch(step, latest) : addExchange(step, latest);
    const auto end = std::make_shared<const ByDevice>(latest);
    for (const Step& step : steps) {
      for (const size_t array : step.results) available_[array] = end;
    }
  }

  ByDevice addLaunch(const Step& step, const ByDevice& before) {
    sim::Launch launch{
        .program = programs_[*step.kernel],
        .arrays = [&store = store_, &step](size_t device) { return store.arraysOf(step, device); }};
    sim::Task task{.ended = [&store = store_, &step] { store.finish(step); }};
    for (int device = 0; device < std::ssize(before); ++device) {
      launch.devices.push_back({.chip = placement_.chips[step.mesh][device], .id = device});
      append(task.after, before[device]);
    }
    task.work = std::move(launch);
    tasks_.firsts.push_back(tasks_.all.size());
    return ByDevice(before.size(), {add(std::move(task))});
  }

  /// A copy within a mesh needs both its ends to have got there, and holds up both.
  ByDevice addExchange(const Step& step, const ByDevice& before) {
    ByDevice after(before.size());
    addCopies(step, [&](const tile::Move& move, size_t task) {
      after[move.source].push_back(task);
      after[move.target].push_back(task);
      std::vector<size_t> waits = before[move.source];
      append(waits, before[move.target]);
      return waits;
    });
    return after;
  }

  /// `link` is told each move's task, and gives those that it waits for.
  void addCopies(const Step& step,
                 const std::function<std::vector<size_t>(const tile::Move&, size_t)>& link) {
    tasks_.firsts.push_back(tasks_.all.size());
    const tile::Plan::Array& source = plan_.arrays[step.operands[0]];
    const auto left = std::make_shared<size_t>(step.moves.size());
    for (const tile::Move& move : step.moves) {
      add({.work = sim::Copy{placement_.chips[source.mesh][move.source],
                             placement_.chips[step.mesh][move.target],
                             bytesOf(move, source.type.format)},
           .after = link(move, tasks_.all.size()),
           .ended = [&store = store_, &step, &move, left] {
             store.carryOut(step, move);
             if (--*left == 0) store.finish(step);
           }});
    }
  }

  size_t add(sim::Task task) {
    std::ranges::sort(task.after);
    task.after.erase(std::unique(task.after.begin(), task.after.end()), task.after.end());
    tasks_.all.push_back(std::move(task));
    return tasks_.all.size() - 1;
  }

  const tile::Plan& plan_;
  const std::vector<const isa::Program*>& programs_;
  const Placement& placement_;
  Store& store_;
  Tasks tasks_;
  /// By mesh: what its next step waits for.
  std::vector<ByDevice> latest_;
  /// By array: after what it may be sent on. Null for one that is there from the start.
  std::vector<std::shared_ptr<const ByDevice>> available_;
  /// By array: false from its transfer until a fragment has waited for that.
  std::vector<bool> has_arrived_;
};

}  // namespace

Tasks tasksOf(const tile::Plan& plan, const std::vector<const isa::Program*>& programs,
              const Placement& placement, Store& store) {
  return TaskBuilder(plan, programs, placement, store).take();
}

int64_t bytesOf(const tile::Move& move, isa::Format format) {
  return ceilDiv(product(move.size) * isa::bitsOf(format), 8);
}

}  // namespace tpusim::pipeline
