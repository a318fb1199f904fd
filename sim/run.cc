#include "sim/run.h"

#include <cfenv>
#include <exception>
#include <queue>
#include <set>

#include "sim/core/running_launch.h"
#include "sim/fabric/fabric.h"
#include "sim/fabric/systemc_kernel.h"
#include "sim/persistent_state.h"

namespace tpusim::sim {
namespace {

/// The caller may round otherwise, or flush subnormals as XLA's threads do. Threads that are
/// started meanwhile inherit the default too.
class DefaultFloats {
 public:
  DefaultFloats() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloats(const DefaultFloats&) = delete;
  DefaultFloats& operator=(const DefaultFloats&) = delete;
  ~DefaultFloats() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_;
};

/// Those that the run needs an engine for. Throws if a task names one that the topology lacks.
std::set<int> chipsOf(std::span<const Task> tasks, const isa::Topology& topology,
                      const PersistentState& persistent) {
  std::set<int> chips;
  for (const Task& task : tasks) {
    if (std::holds_alternative<Pause>(task.work)) {
      chips.insert(0);
      continue;
    }
    if (const auto* copy = std::get_if<Copy>(&task.work)) {
      chips.insert({copy->source, copy->target});
      continue;
    }
    const auto& launch = std::get<Launch>(task.work);
    std::set<int> own;
    for (const Device& device : launch.devices) own.insert(device.chip);
    if (own.empty() || own.size() != launch.devices.size())
      badInput("kernel '{}' needs a chip of its own for each device", launch.program->name);
    chips.merge(own);
  }
  for (const int chip : {*chips.begin(), *chips.rbegin()}) {
    if (chip >= 0 && chip < topology.chips()) continue;
    badInput("there is no chip {}: the topology {} has only {} chips", chip, topology.str(),
             topology.chips());
  }
  for (const Message& message : persistent.messages())
    chips.insert({message.transfer.from.chip, message.transfer.to.chip});
  return chips;
}

/// Starts each task once it may, and joins the cores to the fabric. A core runs ahead of SystemC's
/// clock until it has to wait, and goes on when one of its semaphores rises. Cores run without
/// SystemC's lock, so what they send waits in an outbox until the machine has that again.
class Machine : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Machine);
  Machine(const sc_core::sc_module_name& name, SystemCKernel& kernel, std::span<const Task> tasks,
          const std::set<int>& chips, const isa::Generation& chip, const isa::Topology& topology,
          const LaunchOptions& options, PersistentState& persistent)
      : sc_module(name),
        kernel_(kernel),
        tasks_(tasks),
        chip_(chip),
        topology_(topology),
        options_(options),
        persistent_(persistent),
        timings_(chip, options.timing_cache_bundles),
        fabric_("fabric", chips, chip,
                {.sent = [this](Message& message) { raise(message, message.on_sent); },
                 .landed = [this](Message& message) { land(message); }}),
        states_(tasks.size()),
        spans_(tasks.size()),
        chip_uses_(*chips.rbegin() + 1) {
    linkTasks();
    SC_METHOD(step);
    sensitive << next_;
  }

  /// Call once SystemC has stopped.
  std::vector<Span> finish() {
    if (failure_) std::rethrow_exception(failure_);
    for (const State& state : states_) {
      if (state.running) state.running->reportDeadlock();
    }
    if (ended_ < tasks_.size()) badInput("the tasks of the run wait for one another in a circle");
    persistent_.suspend(fabric_.suspend());
    return std::move(spans_);
  }

 private:
  struct State {
    size_t awaited = 0;
    std::vector<size_t> followers;
    std::unique_ptr<RunningLaunch> running;
  };
  /// The launch that a chip is running, and the chip's position in it.
  struct ChipUse {
    size_t task = SIZE_MAX;
    size_t device = 0;
  };
  using Turn = std::pair<int64_t, CoreId>;

  void linkTasks() {
    std::map<int, size_t> last_launch;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      std::set<size_t> awaited(tasks_[task].after.begin(), tasks_[task].after.end());
      if (const auto* launch = std::get_if<Launch>(&tasks_[task].work)) {
        for (const Device& device : launch->devices) {
          const auto [last, is_first] = last_launch.try_emplace(device.chip, task);
          if (!is_first) awaited.insert(std::exchange(last->second, task));
        }
      }
      for (const size_t earlier : awaited) states_.at(earlier).followers.push_back(task);
      states_[task].awaited = awaited.size();
      if (awaited.empty()) ready_.insert(task);
    }
  }

  Listener& listenerOf(size_t task) {
    return tasks_[task].listener ? *tasks_[task].listener : nobody_;
  }

  void send(size_t task, Message message) {
    message.listener = &listenerOf(task);
    message.task = task;
    outbox_.push_back(std::move(message));
  }

  void wake(CoreId core, int64_t cycle) {
    agenda_.emplace(cycle, core);
    notifyAt(next_, cycle);
  }

  void raise(const Message& message, std::optional<SemaphoreUpdate>& pending) {
    const std::optional<SemaphoreUpdate> update = std::exchange(pending, std::nullopt);
    if (!update) return;
    if (update->count && message.task) {
      *update->count += update->amount;
      states_[*message.task].running->noteRaise();
    } else {
      persistent_.semaphore(update->handle, update->owner).count += update->amount;
    }
    wake(update->owner, currentCycle());
  }

  void land(Message& message) {
    if (message.task && !message.is_signal && states_[*message.task].running)
      states_[*message.task].running->noteLanding(message.transfer);
    raise(message, message.on_landed);
    if (!message.task || !std::holds_alternative<Copy>(tasks_[*message.task].work)) return;
    endings_.emplace(currentCycle(), *message.task);
    notifyAt(next_, currentCycle());
  }

  void begin(size_t task, int64_t now) {
    spans_[task].start = now;
    if (const auto* pause = std::get_if<Pause>(&tasks_[task].work)) {
      endings_.emplace(now + pause->cycles, task);
      return;
    }
    if (const auto* copy = std::get_if<Copy>(&tasks_[task].work)) {
      return send(task, {.transfer = {.from = {copy->source},
                                      .to = {copy->target},
                                      .reads_hbm = true,
                                      .writes_hbm = true,
                                      .bytes = copy->bytes,
                                      .route = topology_.route(copy->source, copy->target),
                                      .start = now}});
    }
    const auto& launch = std::get<Launch>(tasks_[task].work);
    states_[task].running = std::make_unique<RunningLaunch>(
        launch, RunContext{chip_, topology_, options_, listenerOf(task), timings_, persistent_,
                           [this, task](Message message) { send(task, std::move(message)); }, now});
    for (size_t position = 0; position < launch.devices.size(); ++position) {
      const int chip = launch.devices[position].chip;
      chip_uses_[chip] = {task, position};
      for (int core = 0; core < launch.program->cores; ++core)
        agenda_.emplace(now, CoreId{chip, core});
    }
  }

  void end(size_t task, int64_t now) {
    State& state = states_[task];
    if (state.running) state.running->finish();
    state.running.reset();
    spans_[task].end = now;
    ++ended_;
    if (options_.poll && tasks_.size() > 1) options_.poll();
    for (const size_t follower : state.followers) {
      if (--states_[follower].awaited == 0) ready_.insert(follower);
    }
  }

  void resume(CoreId core, int64_t now) {
    const ChipUse use = chip_uses_[core.chip];
    if (use.task == SIZE_MAX || !states_[use.task].running) return;
    RunningLaunch& running = *states_[use.task].running;
    const std::optional<int64_t> until = running.run(use.device, core.core, now);
    if (running.isOver(now)) {
      end(use.task, now);
    } else if (until) {
      agenda_.emplace(*until, core);
    }
  }

  /// Does all that is due. It must not touch SystemC.
  void work(int64_t now) {
    const SystemCKernel::Released released(kernel_);
    while (true) {
      if (!endings_.empty() && endings_.begin()->first <= now) {
        end(endings_.extract(endings_.begin()).value().second, now);
      } else if (!ready_.empty()) {
        begin(ready_.extract(ready_.begin()).value(), now);
      } else if (!agenda_.empty() && agenda_.top().first <= now) {
        const CoreId core = agenda_.top().second;
        agenda_.pop();
        resume(core, now);
      } else {
        break;
      }
    }
  }

  void advance() {
    if (!std::exchange(has_begun_, true)) {
      for (Message message : persistent_.messages()) {
        message.listener = &nobody_;
        fabric_.resume(std::move(message));
      }
    }
    work(currentCycle());
    for (Message& message : outbox_) fabric_.send(std::move(message));
    outbox_.clear();
    if (!agenda_.empty()) notifyAt(next_, agenda_.top().first);
    if (!endings_.empty()) notifyAt(next_, endings_.begin()->first);
  }

  void step() {
    try {
      if (!failure_) advance();
    } catch (...) {
      failure_ = std::current_exception();  // SystemC would turn it into a report of its own.
    }
    if (failure_ || ended_ == tasks_.size()) sc_core::sc_pause();
  }

  SystemCKernel& kernel_;
  std::span<const Task> tasks_;
  const isa::Generation& chip_;
  const isa::Topology& topology_;
  const LaunchOptions& options_;
  PersistentState& persistent_;
  Listener nobody_;
  TimingCache timings_;
  Fabric fabric_;

  std::vector<State> states_;
  std::vector<Span> spans_;
  /// By chip.
  std::vector<ChipUse> chip_uses_;
  // In these, ties break by position in the list, and by time, chip and core.
  std::set<size_t> ready_;
  /// Of copies and pauses.
  std::set<std::pair<int64_t, size_t>> endings_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> agenda_;
  std::vector<Message> outbox_;
  size_t ended_ = 0;
  bool has_begun_ = false;
  std::exception_ptr failure_;
  sc_core::sc_event next_;
};

}  // namespace

std::vector<Span> run(std::span<const Task> tasks, const isa::Generation& chip,
                      const isa::Topology& topology, const LaunchOptions& options,
                      PersistentState* persistent) {
  if (tasks.empty()) return {};
  PersistentState own;
  PersistentState& used = persistent ? *persistent : own;
  const std::set<int> chips = chipsOf(tasks, topology, used);
  const DefaultFloats floats;
  SystemCKernel kernel;
  Machine machine("machine", kernel, tasks, chips, chip, topology, options, used);
  sc_core::sc_start();
  std::vector<Span> spans = machine.finish();
  own.requireEmpty();
  return spans;
}

}  // namespace tpusim::sim
